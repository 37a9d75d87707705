# A second libopdiff.so, in which only the layers that parse files are instrumented. That is a
# fifth of the build, and so fits into CI. test/sanitize/check loads it in place of the first.
set(sanitizers -fsanitize=address,undefined)
get_property(layers GLOBAL PROPERTY OPDIFF_LAYERS)
foreach(layer opdiff_io opdiff_onnx opdiff_tensorflow opdiff_aten)
  get_target_property(sources ${layer} SOURCES)
  get_target_property(libraries ${layer} LINK_LIBRARIES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  add_library(${layer}_sanitized STATIC EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${layer}_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF
                        UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${layer}_sanitized PRIVATE ${libraries})
  # GCC's warnings are unreliable on instrumented code.
  target_compile_options(${layer}_sanitized PRIVATE -Og -w ${sanitizers} -fno-sanitize-recover=all)
  target_compile_definitions(${layer}_sanitized PRIVATE _GLIBCXX_ASSERTIONS)
  # First, so that its copies of templates are the ones that the linker keeps.
  list(REMOVE_ITEM layers ${layer})
  list(PREPEND layers ${layer}_sanitized)
endforeach()

opdiff_shared_library(opdiff_sanitized ${layers})
set_target_properties(opdiff_sanitized PROPERTIES EXCLUDE_FROM_ALL ON NO_SONAME ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(opdiff_sanitized PRIVATE ${sanitizers} LINKER:-soname,libopdiff.so)
