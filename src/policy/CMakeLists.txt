opdiff_layer(policy USES graph)
