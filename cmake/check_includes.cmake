# cmake -DFOLDER=PATH -DALLOWED=a,b/c -P check_includes.cmake
# Fails if a file below FOLDER includes a header of ours from outside those folders and opdiff/.
string(REPLACE "," "|" allowed "opdiff,${ALLOWED}")

file(GLOB_RECURSE files ${FOLDER}/*.cpp ${FOLDER}/*.h ${FOLDER}/*.cu)
foreach(file ${files})
  file(STRINGS ${file} strays REGEX "^ *# *include *[\"<][^\">]*/")
  list(FILTER strays INCLUDE REGEX "\"|<(src|cli|reports|reference|gpu)/")
  list(FILTER strays EXCLUDE REGEX "\"(${allowed})/[^.]+\\.h\"")
  foreach(stray ${strays})
    message(SEND_ERROR "${file}: ${stray} runs against the layers. It may use: opdiff,${ALLOWED}")
  endforeach()
endforeach()
