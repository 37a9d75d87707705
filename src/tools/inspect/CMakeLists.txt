opdiff_layer(inspect USES policy)
