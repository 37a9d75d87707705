opdiff_layer(exec USES policy)
# gdb shows the arguments of its function, in a release build too.
get_target_property(compiled opdiff_exec OPDIFF_COMPILED_IN)
set_source_files_properties(op_frame.cpp TARGET_DIRECTORY ${compiled}
                            PROPERTIES COMPILE_OPTIONS "-O0;-g2")
