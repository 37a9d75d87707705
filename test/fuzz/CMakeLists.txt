set(schemas ${PROJECT_SOURCE_DIR}/src/import/onnx/onnx.proto
            ${PROJECT_SOURCE_DIR}/src/import/tensorflow/tensorflow.proto)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/schemas.pb DEPENDS ${schemas} VERBATIM
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/src -o${PROJECT_BINARY_DIR}/schemas.pb ${schemas})

# The suite links these too. It replays what the fuzzer has found, and has a seeded run.
add_library(opdiff_fuzz_targets STATIC targets.cpp mutation.cpp ${PROJECT_BINARY_DIR}/schemas.pb)
target_link_libraries(opdiff_fuzz_targets PUBLIC opdiff_cli protobuf::libprotobuf)
# The messages themselves are in the library.
target_include_directories(opdiff_fuzz_targets SYSTEM PUBLIC
  ${PROJECT_BINARY_DIR}/src/import/onnx ${PROJECT_BINARY_DIR}/src/import/tensorflow)
add_dependencies(opdiff_fuzz_targets opdiff_onnx_schema opdiff_tensorflow_schema)
target_compile_definitions(opdiff_fuzz_targets PRIVATE OPDIFF_SCHEMAS="${PROJECT_BINARY_DIR}/schemas.pb")
target_compile_options(opdiff_fuzz_targets PRIVATE -O0)

# Its entry points compile anywhere, so the linter reads them.
add_library(opdiff_fuzz_main OBJECT EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(opdiff_fuzz_main PUBLIC opdiff_fuzz_targets)

if(OPDIFF_FUZZ)
  add_executable(opdiff_fuzz)
  target_link_libraries(opdiff_fuzz PRIVATE opdiff_fuzz_main)
  target_link_options(opdiff_fuzz PRIVATE -fsanitize=fuzzer)
endif()
