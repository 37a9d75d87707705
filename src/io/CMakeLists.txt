opdiff_layer(io USES tensor
             PRIVATE PkgConfig::hdf5 PkgConfig::libzip nlohmann_json::nlohmann_json)
