opdiff_layer(cli SKIP main.cpp PRIVATE CLI11::CLI11
             USES onnx tensorflow fix reduce inspect diff trace reports reference emulated cuda)
target_compile_definitions(opdiff_cli PRIVATE OPDIFF_VERSION="${PROJECT_VERSION}")
# gdb shows the arguments of these files' functions, in a release build too.
set_source_files_properties(debugger.cpp crash_handler.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g2")
configure_file(opdiff_gdb.py ${PROJECT_BINARY_DIR}/opdiff_gdb.py COPYONLY)

add_executable(opdiff main.cpp)
target_link_libraries(opdiff PRIVATE opdiff_cli)
