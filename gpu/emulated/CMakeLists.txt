opdiff_layer(emulated KERNELS USES reference)
