opdiff_layer(trace USES observe io)
