opdiff_layer(reduce USES explain)
