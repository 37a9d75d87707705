opdiff_layer(locate USES compare)
