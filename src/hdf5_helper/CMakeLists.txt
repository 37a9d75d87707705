opdiff_layer(hdf5_helper SELDOM_HOT OUTSIDE SKIP main.cpp USES io
             PRIVATE PkgConfig::hdf5 nlohmann_json::nlohmann_json)

add_executable(opdiff-hdf5 main.cpp)
target_link_libraries(opdiff-hdf5 PRIVATE opdiff_hdf5_helper PkgConfig::hdf5)
