find_package(doctest 2.4 REQUIRED)

set(OPDIFF_ONNX_TESTDATA /usr/share/libonnx-testdata/data
    CACHE PATH "ONNX's conformance data, from Debian's libonnx-testdata")

add_subdirectory(fuzz)
if(NOT OPDIFF_SANITIZE)
  add_subdirectory(sanitize)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS commands/*.cpp support/*.cpp unit/*.cpp)
add_executable(opdiff_tests ${sources})
target_link_libraries(opdiff_tests PRIVATE opdiff_fuzz_targets doctest::doctest
                                           nlohmann_json::nlohmann_json)
target_compile_definitions(opdiff_tests PRIVATE OPDIFF_ROOT="${PROJECT_SOURCE_DIR}"
                                                OPDIFF_ONNX_TESTDATA="${OPDIFF_ONNX_TESTDATA}")
# Optimising the tests would take longer than running them.
target_compile_options(opdiff_tests PRIVATE -O0)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_test(NAME opdiff_tests COMMAND opdiff_tests)

# The pool alone, which spares ThreadSanitizer a build of all the rest.
if(OPDIFF_SANITIZE STREQUAL thread)
  add_executable(opdiff_thread_tests unit/core/thread_pool_test.cpp ../src/core/thread_pool.cpp)
  target_compile_definitions(opdiff_thread_tests PRIVATE DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN)
  target_include_directories(opdiff_thread_tests PRIVATE ../src ../include)
  target_link_libraries(opdiff_thread_tests PRIVATE doctest::doctest)
endif()

add_subdirectory(standin)
add_dependencies(opdiff_tests opdiff_cuda_standin)
target_compile_definitions(opdiff_tests PRIVATE OPDIFF_STANDIN="$<TARGET_FILE:opdiff_cuda_standin>")

# These drive the real binary with a browser and gdb. Debian's Python comes first, since
# `make test` installs their packages for it.
find_program(OPDIFF_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME system_tests
         COMMAND ${OPDIFF_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/system)
set_tests_properties(system_tests PROPERTIES ENVIRONMENT OPDIFF_BUILD=${PROJECT_BINARY_DIR})
