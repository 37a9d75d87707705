opdiff_layer(reference KERNELS USES tensor PRIVATE ${OPDIFF_OPENBLAS})
target_include_directories(opdiff_reference SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})
