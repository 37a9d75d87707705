opdiff_layer(ops USES tensor)
