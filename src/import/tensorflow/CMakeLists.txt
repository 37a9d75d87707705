opdiff_schema(tensorflow tensorflow.proto)
opdiff_layer(tensorflow SELDOM_HOT USES graph ops io PRIVATE opdiff_tensorflow_schema)
