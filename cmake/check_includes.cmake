# cmake -DFOLDER=PATH -DALLOWED=a,b/c -P check_includes.cmake
# Fails if a file below FOLDER includes a header of ours from outside those folders and opdiff/, or if
# a folder has grown too large to take in at a glance.
set(most_sources 25)
string(REPLACE "," "|" allowed "opdiff,${ALLOWED}")

file(GLOB_RECURSE files ${FOLDER}/*.cpp ${FOLDER}/*.h ${FOLDER}/*.cu)
foreach(file ${files})
  file(STRINGS ${file} strays REGEX "^ *# *include *[\"<][^\">]*/")
  list(FILTER strays INCLUDE REGEX "\"|<(src|cli|reports|reference|gpu)/")
  list(FILTER strays EXCLUDE REGEX "\"(${allowed})/[^.]+\\.h\"")
  foreach(stray ${strays})
    message(SEND_ERROR "${file}: ${stray} runs against the layers. It may use: opdiff,${ALLOWED}")
  endforeach()
  get_filename_component(parent ${file} DIRECTORY)
  list(APPEND parents ${parent})
endforeach()

list(REMOVE_DUPLICATES parents)
foreach(parent ${parents})
  file(GLOB sources ${parent}/*.cpp ${parent}/*.h ${parent}/*.cu)
  list(LENGTH sources count)
  if(count GREATER most_sources)
    message(SEND_ERROR "${parent} has ${count} sources; split it into folders of ${most_sources} at most")
  endif()
endforeach()
