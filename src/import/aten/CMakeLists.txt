opdiff_layer(aten SELDOM_HOT USES graph ops io PRIVATE nlohmann_json::nlohmann_json)
