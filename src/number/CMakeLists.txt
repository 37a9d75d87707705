opdiff_layer(number USES core)
