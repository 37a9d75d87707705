opdiff_layer(explain USES locate)
