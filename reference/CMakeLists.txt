opdiff_layer(reference KERNELS USES tensor PRIVATE PkgConfig::openblas)
