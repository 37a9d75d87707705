opdiff_layer(reports SELDOM_HOT USES number PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(opdiff_reports PRIVATE OPDIFF_VERSION="${PROJECT_VERSION}")

file(GLOB page_files CONFIGURE_DEPENDS html/page/*)
add_custom_command(OUTPUT html_files.cpp DEPENDS ${page_files} html/embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=html_files.cpp
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake)
target_sources(opdiff_reports PRIVATE html_files.cpp)
set_source_files_properties(html_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
