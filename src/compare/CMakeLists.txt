opdiff_layer(compare USES kernel_check)
