opdiff_layer(watch KERNELS USES number)
