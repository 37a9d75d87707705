opdiff_layer(exec USES policy)
# gdb shows the arguments of its function, in a release build too.
set_source_files_properties(op_frame.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g2")
