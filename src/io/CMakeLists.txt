opdiff_layer(io USES tensor PRIVATE PkgConfig::libzip nlohmann_json::nlohmann_json)
