opdiff_layer(tensor USES number)
