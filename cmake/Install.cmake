# The installed package. Every path in it is relative, so the prefix can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cistern)
set(package_build_folder ${PROJECT_BINARY_DIR}/package)

if(TARGET cistern_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET cistern_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  # CMake pads a path that it must rewrite with empty entries, which mean the working folder. So one path
  # serves both trees, unless a packager has chosen another for the installed one.
  if(NOT CMAKE_SKIP_INSTALL_RPATH AND NOT CMAKE_INSTALL_RPATH)
    set_property(TARGET cistern_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
    set_property(TARGET cistern_cli PROPERTY BUILD_WITH_INSTALL_RPATH ON)
  endif()
  install(TARGETS cistern_cli EXPORT cistern)
endif()
install(DIRECTORY include/cistern TYPE INCLUDE)
install(TARGETS cistern_headers EXPORT cistern INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_private_libraries ${cistern_cxx_runtime} ${cistern_system_libraries})
list(TRANSFORM pc_private_libraries PREPEND -l REGEX "^[^/-]")
list(JOIN pc_private_libraries " " pc_private_libraries)

foreach(library ${cistern_libraries})
  install(TARGETS ${library} ${library}_static EXPORT cistern
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  if(WIN32)
    install(FILES ${PROJECT_BINARY_DIR}/lib/lib${library}.def DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
  # A plugin does not link the core, but the program that registers it does.
  set(pc_requires cistern)
  list(REMOVE_ITEM pc_requires ${library})
  get_property(pc_own_libraries TARGET ${library} PROPERTY CISTERN_PRIVATE_LIBRARIES)
  configure_file(cmake/library.pc.in ${package_build_folder}/${library}.pc @ONLY)
  install(FILES ${package_build_folder}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(TARGET cistern_umf)
  install(TARGETS cistern_umf EXPORT cistern)
endif()

if(TARGET cistern_fortran)
  set(folder ${CMAKE_INSTALL_INCLUDEDIR}/cistern/fortran)
  get_target_property(modules cistern_fortran Fortran_MODULE_DIRECTORY)
  install(TARGETS cistern_fortran EXPORT cistern INCLUDES DESTINATION ${folder})
  install(DIRECTORY ${modules}/ DESTINATION ${folder} FILES_MATCHING PATTERN *.mod)
  configure_file(cmake/fortran.pc.in ${package_build_folder}/cistern_fortran.pc @ONLY)
  install(FILES ${package_build_folder}/cistern_fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

# For a parent that exports its own build tree.
export(EXPORT cistern NAMESPACE cistern:: FILE ${package_build_folder}/cistern-targets.cmake)
configure_file(cmake/cistern-config.cmake ${package_build_folder} COPYONLY)
install(EXPORT cistern NAMESPACE cistern:: FILE cistern-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${package_build_folder}/cistern-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cistern-config.cmake ${package_build_folder}/cistern-config-version.cmake
  DESTINATION ${package_folder})
