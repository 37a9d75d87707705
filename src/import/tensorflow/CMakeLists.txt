opdiff_schema(tensorflow tensorflow.proto)
opdiff_layer(tensorflow USES graph ops io PRIVATE opdiff_tensorflow_schema)
