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
add_custom_target(opdiff_installed DEPENDS opdiff)
if(TARGET opdiff_cuda_module)
  add_dependencies(opdiff_installed opdiff_cuda_module)
  install(TARGETS opdiff_cuda_module DESTINATION ${home})
endif()

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/native/bin)
  install(TARGETS _native DESTINATION .)
  # auditwheel then puts the libraries themselves into the wheel.
  if(OPDIFF_WHEEL_LICENSES)
    install(CODE "execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/cmake/carry-libraries\"
                  \"\${CMAKE_INSTALL_PREFIX}/native\" \"stdc[+][+]|gcc_s|z\" COMMAND_ERROR_IS_FATAL ANY)
                  file(REMOVE_RECURSE \"\${CMAKE_INSTALL_PREFIX}/native/lib\")")
  endif()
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
