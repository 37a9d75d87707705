# libopdiff.so: every layer, with an OpenBLAS that the rest of the process cannot see.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: *opdiff*; local: *; };\n")

function(opdiff_shared_library target)
  add_library(${target} SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${target} PRIVATE -Wl,--whole-archive ${ARGN} -Wl,--no-whole-archive)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:-Bsymbolic-functions
    LINKER:--wrap=openblas_num_threads_env)
  add_dependencies(${target} opdiff-hdf5)
endfunction()

get_property(layers GLOBAL PROPERTY OPDIFF_LAYERS)
opdiff_shared_library(opdiff_library ${layers})
add_library(opdiff::opdiff ALIAS opdiff_library)
set_target_properties(opdiff_library PROPERTIES OUTPUT_NAME opdiff EXPORT_NAME opdiff)
target_compile_features(opdiff_library PUBLIC cxx_std_20)
target_include_directories(opdiff_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
