opdiff_layer(aten USES graph ops io PRIVATE nlohmann_json::nlohmann_json)
