opdiff_layer(api SELDOM_HOT USES onnx tensorflow aten fix quantise reduce inspect diff trace watch reports reference emulated cuda)
target_compile_definitions(opdiff_api PRIVATE OPDIFF_VERSION="${PROJECT_VERSION}")
