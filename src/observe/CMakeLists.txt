opdiff_layer(observe USES exec)
