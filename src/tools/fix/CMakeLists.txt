opdiff_layer(fix USES explain)
