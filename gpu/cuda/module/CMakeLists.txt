# nvcc is called directly, because Debian's CMake cannot ask it for C++20.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "No CUDA toolkit of version 12 or later: building without the CUDA target")
  return()
endif()

# Each architecture takes as long to compile as the first. The oldest also gives PTX, which a driver
# can compile for any later GPU.
if(EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)
  set(has_gpu ON)
  set(OPDIFF_CUDA_ARCH native CACHE STRING "The value of nvcc's -arch")
else()
  set(OPDIFF_CUDA_ARCH sm_75 CACHE STRING "The value of nvcc's -arch")
endif()
# No fused multiply-adds, as on the host.
set(flags -std=c++20 -O2 -lineinfo --fmad=false --expt-relaxed-constexpr -arch=${OPDIFF_CUDA_ARCH}
          --threads=0 -Wno-deprecated-gpu-targets -Xcompiler=-fPIC,-fvisibility=hidden
          -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)
if(OPDIFF_WERROR)
  list(APPEND flags -Werror=all-warnings)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cu)
foreach(source ${sources})
  get_filename_component(stem ${source} NAME_WE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} ${flags}
            -MD -MF ${object}.d -c ${source} -o ${object})
  list(APPEND objects ${object})
endforeach()

add_library(opdiff_cuda_module MODULE ${objects})
set_target_properties(opdiff_cuda_module PROPERTIES
  OUTPUT_NAME opdiff_cuda LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Installed, it looks for cuBLAS where pip puts that beside the package, and then in the toolkit.
set(pip_cublas $ORIGIN/../../../nvidia/cu13/lib $ORIGIN/../../../nvidia/cublas/lib)
set_target_properties(opdiff_cuda_module PROPERTIES
  INSTALL_RPATH "${pip_cublas};${CUDAToolkit_LIBRARY_DIR}")
# It names both halves of cuBLAS itself, so one search finds both, and a pair that the process has
# loaded already is the one that it gets. A RUNPATH, unlike an RPATH, yields to LD_LIBRARY_PATH.
target_link_libraries(opdiff_cuda_module PRIVATE CUDA::cudart_static CUDA::cublasLt CUDA::cublas)
target_link_options(opdiff_cuda_module PRIVATE LINKER:--no-undefined,--enable-new-dtags)
if(has_gpu)
  add_dependencies(opdiff opdiff_cuda_module)
endif()
