opdiff_schema(onnx onnx.proto)
opdiff_layer(onnx SELDOM_HOT USES graph ops io PRIVATE opdiff_onnx_schema)
