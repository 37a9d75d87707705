opdiff_layer(diff USES compare)
