opdiff_layer(graph USES tensor)
