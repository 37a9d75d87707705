opdiff_layer(quantise USES explain ops)
