opdiff_layer(core)
opdiff_check_includes(opdiff_core ${PROJECT_SOURCE_DIR}/include/opdiff opdiff)
