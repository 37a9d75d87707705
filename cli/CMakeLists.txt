# It sees the public headers, and the core's helpers for text.
opdiff_layer(cli SELDOM_HOT OUTSIDE SKIP main.cpp PRIVATE CLI11::CLI11)
target_link_libraries(opdiff_cli PUBLIC opdiff_library)
# gdb shows the arguments of these files' functions, in a release build too.
set_source_files_properties(debugger.cpp crash_handler.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g2")
configure_file(opdiff_gdb.py ${PROJECT_BINARY_DIR}/opdiff_gdb.py COPYONLY)

add_executable(opdiff main.cpp)
target_link_libraries(opdiff PRIVATE opdiff_cli)
