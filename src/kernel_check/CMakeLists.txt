opdiff_layer(kernel_check USES observe)
