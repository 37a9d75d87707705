opdiff_schema(onnx onnx.proto)
opdiff_layer(onnx USES graph ops io PRIVATE opdiff_onnx_schema)
