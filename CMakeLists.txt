cmake_minimum_required(VERSION 3.22)
project(opdiff VERSION 0.1.0 LANGUAGES CXX)

option(OPDIFF_CUDA "Build the CUDA module, if the toolkit is found" ON)
option(OPDIFF_TESTS "Build the tests" ON)
option(OPDIFF_PYTHON_MODULE "Build the Python module, which needs nanobind" OFF)
option(OPDIFF_WHEEL_LICENSES "Put the licences of Debian's libraries into the wheel" OFF)
option(OPDIFF_FEW_UNITS "Compile whole layers as one: quicker from cold, slower after an edit" ON)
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
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Most of a compiler's time goes into headers and their templates, so it gets many files at once.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "That many, unless OPDIFF_FEW_UNITS is on")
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
# A copy of our own, so that its thread count is not the host's.
pkg_check_modules(openblas REQUIRED openblas)
find_library(OPDIFF_OPENBLAS libopenblas.a HINTS ${openblas_LIBRARY_DIRS} REQUIRED)

# No fused multiply-adds and no fast math: results must not depend on the instruction set. The
# other flags let loops vectorise, and change no value.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -fno-math-errno -fno-trapping-math -fopenmp-simd -fno-semantic-interposition)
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
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_link_options(LINKER:--disable-new-dtags)

add_library(opdiff_headers INTERFACE)
target_include_directories(opdiff_headers INTERFACE include src .)
target_link_libraries(opdiff_headers INTERFACE fmt::fmt Threads::Threads)

# From the bottom up. Each folder says which of those before it it uses.
include(cmake/layers.cmake)
foreach(folder
    src/core src/number src/watch src/tensor src/io src/ops src/graph
    src/import/onnx src/import/tensorflow src/import/aten
    src/policy src/exec src/observe src/kernel_check src/compare src/locate src/explain
    src/tools/fix src/tools/quantise src/tools/reduce src/tools/inspect src/tools/diff src/tools/trace
    reference gpu/emulated gpu/cuda reports src/api src/hdf5_helper)
  add_subdirectory(${folder})
endforeach()
include(cmake/library.cmake)
add_subdirectory(cli)
if(OPDIFF_PYTHON_MODULE)
  add_subdirectory(python/native)
endif()

if(OPDIFF_CUDA)
  add_subdirectory(gpu/cuda/module)
endif()

include(cmake/install.cmake)

if(OPDIFF_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
