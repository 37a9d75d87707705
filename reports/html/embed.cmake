# Writes OUTPUT, a C++ source that holds the page's files. The script's modules become one, in an
# order in which each follows those that it imports.

file(READ ${CMAKE_CURRENT_LIST_DIR}/page/page.html html)
file(READ ${CMAKE_CURRENT_LIST_DIR}/page/page.css css)
foreach(module dom numbers data links modules tree layers samples plots graph closeups findings table main)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/page/${module}.js code)
  string(REGEX REPLACE "import {[^}]*} from '[^']*';\n" "" code "${code}")
  string(REPLACE "\nexport " "\n" code "${code}")
  string(APPEND script "${code}")
endforeach()

file(WRITE ${OUTPUT} "#include \"reports/html/files.h\"
namespace opdiff::reports {
const std::string_view page_html = R\"embedded(${html})embedded\";
const std::string_view page_css = R\"embedded(${css})embedded\";
const std::string_view page_script = R\"embedded(${script})embedded\";
}
")
