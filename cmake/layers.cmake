# Each folder is one layer, and may include only the layers that it declares, and those below them.

# opdiff_layer(NAME [KERNELS] [OUTSIDE] [USES layer...] [PRIVATE library...]), for this folder and
# those in it. It becomes part of libopdiff.so, unless it is OUTSIDE. Any may include from the core.
function(opdiff_layer name)
  cmake_parse_arguments(layer "KERNELS;OUTSIDE" "" "USES;PRIVATE;SKIP" ${ARGN})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h *.cu)
  set(sources ${files})
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(skipped ${layer_SKIP})
    list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/${skipped})
  endforeach()

  set(target opdiff_${name})
  add_library(${target} STATIC ${sources})
  if(NOT layer_OUTSIDE)
    set_property(GLOBAL APPEND PROPERTY OPDIFF_LAYERS ${target})
  endif()
  list(TRANSFORM layer_USES PREPEND opdiff_)
  target_link_libraries(${target} PUBLIC opdiff_headers ${layer_USES} PRIVATE ${layer_PRIVATE})
  if(layer_KERNELS AND NOT OPDIFF_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
  if(OPDIFF_FUZZ AND NOT layer_KERNELS)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "^src/" "" allowed ${folder})
  foreach(used ${layer_USES})
    get_target_property(below ${used} OPDIFF_FOLDERS)
    list(APPEND allowed ${below})
  endforeach()
  list(APPEND allowed core)
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES OPDIFF_FOLDERS "${allowed}")
  opdiff_check_includes(${target} ${CMAKE_CURRENT_SOURCE_DIR} ${allowed})
endfunction()

# The target does not build if a file in the folder includes from one that is not listed after it.
function(opdiff_check_includes target folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h ${folder}/*.cu)
  list(JOIN ARGN "," allowed)
  get_filename_component(stem ${folder} NAME)
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  add_custom_command(OUTPUT ${stem}.checked DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DALLOWED=${allowed} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stem}.checked)
  target_sources(${target} PRIVATE ${stem}.checked)
endfunction()

# The messages of a .proto file, for the layer in whose folder it lies.
function(opdiff_schema name file)
  protobuf_generate_cpp(sources headers ${file})
  add_library(opdiff_${name}_schema STATIC ${sources})
  target_include_directories(opdiff_${name}_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(opdiff_${name}_schema PUBLIC protobuf::libprotobuf)
  target_compile_options(opdiff_${name}_schema PRIVATE -w)
endfunction()
