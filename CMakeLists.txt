cmake_minimum_required(VERSION 3.22)
project(opdiff VERSION 0.1.0 LANGUAGES CXX)

option(OPDIFF_CUDA "Build the CUDA module, if the toolkit is found" ON)
option(OPDIFF_TESTS "Build the tests" ON)
option(OPDIFF_WERROR "Treat warnings as errors" OFF)
option(OPDIFF_FUZZ "Build the fuzzer, which needs Clang" OFF)
set(OPDIFF_SANITIZE "" CACHE STRING "Sanitizers: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a compiler's time goes into headers, so it gets several files at once.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "That many")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Only the kernels repay -O3. Line tables make a backtrace readable.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")

find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)

# No fused multiply-adds and no fast math: results must not depend on the instruction set. The
# other flags let loops vectorise, and change no value.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -fno-math-errno -fno-trapping-math -fopenmp-simd)
if(OPDIFF_WERROR)
  add_compile_options(-Werror)
endif()

if(OPDIFF_SANITIZE)
  add_compile_options(-O1 -fsanitize=${OPDIFF_SANITIZE} -fno-sanitize-recover=all
                      $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${OPDIFF_SANITIZE})
endif()

# A bundle keeps its libraries in ../lib. An RPATH, unlike a RUNPATH, also serves what they need.
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)
add_link_options(LINKER:--disable-new-dtags)

# One library for each layer, from the sources in its folder.
function(opdiff_layer name folder)
  cmake_parse_arguments(layer "KERNELS" "" "USES;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(opdiff_${name} STATIC ${sources})
  if(NOT folder MATCHES "^src/")
    target_include_directories(opdiff_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  endif()
  list(TRANSFORM layer_USES PREPEND opdiff_)
  target_link_libraries(opdiff_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
  if(layer_KERNELS AND NOT OPDIFF_SANITIZE)
    target_compile_options(opdiff_${name} PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
  if(OPDIFF_FUZZ AND NOT layer_KERNELS)
    target_compile_options(opdiff_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

function(opdiff_schema name file)
  protobuf_generate_cpp(sources headers ${file})
  add_library(opdiff_${name}_schema STATIC ${sources})
  target_include_directories(opdiff_${name}_schema SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
  target_link_libraries(opdiff_${name}_schema PUBLIC protobuf::libprotobuf)
  target_compile_options(opdiff_${name}_schema PRIVATE -w)
endfunction()
opdiff_schema(onnx src/onnx/onnx.proto)
opdiff_schema(tf src/tf/tensorflow.proto)

opdiff_layer(core src/core)
target_include_directories(opdiff_core PUBLIC src)
target_link_libraries(opdiff_core PUBLIC fmt::fmt Threads::Threads)

opdiff_layer(backend src/backend USES core)
opdiff_layer(host src/host KERNELS USES backend PRIVATE PkgConfig::openblas)
opdiff_layer(emulated gpu/emulated KERNELS USES host)
opdiff_layer(reference reference KERNELS USES host)
opdiff_layer(cuda gpu/cuda USES backend PRIVATE ${CMAKE_DL_LIBS})

opdiff_layer(ops src/ops USES backend)
opdiff_layer(graph src/graph USES backend)
opdiff_layer(io src/io USES core
             PRIVATE PkgConfig::hdf5 PkgConfig::libzip nlohmann_json::nlohmann_json)
opdiff_layer(onnx src/onnx USES graph ops io PRIVATE opdiff_onnx_schema)
opdiff_layer(tf src/tf USES graph ops io PRIVATE opdiff_tf_schema)
opdiff_layer(exec src/exec USES graph)
opdiff_layer(verdict src/verdict USES exec)
opdiff_layer(cure src/cure USES verdict)
opdiff_layer(inspect src/inspect USES exec)
opdiff_layer(trace src/trace USES verdict io)
opdiff_layer(reports reports USES core PRIVATE nlohmann_json::nlohmann_json)
file(GLOB page_files CONFIGURE_DEPENDS reports/html/*)
add_custom_command(OUTPUT html_files.cpp DEPENDS ${page_files} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=html_files.cpp
                           -P ${PROJECT_SOURCE_DIR}/reports/html/embed.cmake)
target_sources(opdiff_reports PRIVATE html_files.cpp)
opdiff_layer(cli cli USES onnx tf cure inspect trace reports reference emulated cuda
             PRIVATE CLI11::CLI11)
target_compile_definitions(opdiff_cli PRIVATE OPDIFF_VERSION="${PROJECT_VERSION}")

# gdb shows the arguments of these files' functions, in a release build too.
set_source_files_properties(cli/debugger.cpp cli/last_words.cpp src/exec/running_op.cpp
                            PROPERTIES COMPILE_OPTIONS "-O0;-g2")
configure_file(cli/opdiff_gdb.py opdiff_gdb.py COPYONLY)

add_executable(opdiff cli/main.cpp)
target_link_libraries(opdiff PRIVATE opdiff_cli)

if(OPDIFF_CUDA)
  add_subdirectory(gpu/cuda/module)
endif()

include(cmake/install.cmake)

if(OPDIFF_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
