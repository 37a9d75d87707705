# The CUDA module's own sources, built by the host's compiler against the stand-in.
file(GLOB module_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/gpu/cuda/module/*.cu)
set_source_files_properties(${module_sources} PROPERTIES LANGUAGE CXX)

add_library(opdiff_cuda_standin MODULE ${module_sources} runtime.cpp product.cpp cublas.cpp
            cublas_lt.cpp)
target_include_directories(opdiff_cuda_standin PRIVATE . ${PROJECT_SOURCE_DIR}
                                                       ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
set_target_properties(opdiff_cuda_standin PROPERTIES CXX_VISIBILITY_PRESET hidden)
# A sanitizer's own functions come from the program that loads it.
if(NOT OPDIFF_SANITIZE)
  target_link_options(opdiff_cuda_standin PRIVATE LINKER:--no-undefined)
endif()
