# The library finds its HDF5 helper and its CUDA module beside itself, and the command its gdb helpers.
include(GNUInstallDirs)
if(SKBUILD)
  set(home native/bin)
else()
  set(home ${CMAKE_INSTALL_LIBDIR}/opdiff)
endif()

set_target_properties(opdiff PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS opdiff opdiff-hdf5 DESTINATION ${home})
install(TARGETS opdiff_library EXPORT opdiff DESTINATION ${home}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES cli/opdiff_gdb.py DESTINATION ${home})
if(TARGET opdiff_cuda_module)
  install(TARGETS opdiff_cuda_module DESTINATION ${home})
endif()

if(SKBUILD)
  set_target_properties(opdiff opdiff-hdf5 opdiff_library PROPERTIES
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/native/bin;$ORIGIN/native/lib")
  install(TARGETS _native DESTINATION .)
  # A process has one copy of each of these, which Python or a framework loads from the machine.
  install(CODE "execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/cmake/carry-libraries\"
                \"\${CMAKE_INSTALL_PREFIX}/native\" \"stdc[+][+]|gcc_s|z|bz2|crypto|ssl\" COMMAND_ERROR_IS_FATAL ANY)")
  return()
endif()

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/opdiff)
write_basic_package_version_file(opdiff-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT opdiff NAMESPACE opdiff:: FILE opdiff-config.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/opdiff-config-version.cmake DESTINATION ${package})
install(DIRECTORY include/opdiff TYPE INCLUDE)

file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${from_bin}/opdiff/opdiff ${PROJECT_BINARY_DIR}/link/opdiff SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/link/opdiff TYPE BIN)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
