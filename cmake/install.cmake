# The binary finds its CUDA module and its gdb helpers beside itself.
include(GNUInstallDirs)
if(SKBUILD)
  set(home bin)
else()
  set(home ${CMAKE_INSTALL_LIBEXECDIR}/opdiff)
endif()

install(TARGETS opdiff DESTINATION ${home})
install(FILES cli/opdiff_gdb.py DESTINATION ${home})
if(TARGET opdiff_cuda_module)
  install(TARGETS opdiff_cuda_module DESTINATION ${home})
endif()

if(SKBUILD)
  set_target_properties(opdiff PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(CODE "execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/cmake/carry-libraries\"
                                        \"\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)")
  return()
endif()

file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${from_bin}/opdiff/opdiff ${PROJECT_BINARY_DIR}/link/opdiff SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/link/opdiff TYPE BIN)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
