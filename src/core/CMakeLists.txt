opdiff_layer(core PRIVATE ${CMAKE_DL_LIBS})
# See heap_limit.cpp.
target_link_options(opdiff_core INTERFACE LINKER:--wrap=_Znwm)
opdiff_check_includes(opdiff_core ${PROJECT_SOURCE_DIR}/include/opdiff opdiff)
