opdiff_layer(api USES onnx tensorflow aten fix quantise reduce inspect diff trace watch reports reference emulated cuda)
target_compile_definitions(opdiff_api PRIVATE OPDIFF_VERSION="${PROJECT_VERSION}")
