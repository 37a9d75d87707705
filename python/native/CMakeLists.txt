# opdiff._native. Outside a wheel it is built into the package, so that PYTHONPATH=python works.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not written for one unit.
set(CMAKE_UNITY_BUILD OFF)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native STABLE_ABI NB_DOMAIN opdiff NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(_native PROPERTIES UNITY_BUILD ON)
target_link_libraries(_native PRIVATE opdiff_library opdiff_headers)
opdiff_check_includes(_native ${CMAKE_CURRENT_SOURCE_DIR} python/native core number watch reports import/aten)

if(NOT SKBUILD)
  set(package ${PROJECT_SOURCE_DIR}/python/opdiff)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package}/native)
  file(CREATE_LINK ${PROJECT_BINARY_DIR} ${package}/native/bin SYMBOLIC)
endif()
