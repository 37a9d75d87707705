# libopdiff.so: every layer, with an OpenBLAS that the rest of the process cannot see.
get_property(layers GLOBAL PROPERTY OPDIFF_LAYERS)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: *opdiff*; local: *; };\n")

add_library(opdiff_library SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
add_library(opdiff::opdiff ALIAS opdiff_library)
set_target_properties(opdiff_library PROPERTIES OUTPUT_NAME opdiff EXPORT_NAME opdiff)
target_compile_features(opdiff_library PUBLIC cxx_std_20)
target_include_directories(opdiff_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(opdiff_library PRIVATE -Wl,--whole-archive ${layers} -Wl,--no-whole-archive)
target_link_options(opdiff_library PRIVATE
  LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:-Bsymbolic-functions
  LINKER:--wrap=openblas_num_threads_env)
add_dependencies(opdiff_library opdiff-hdf5)
