# Static, since a module serves only the compiler that made it.
add_library(cistern_fortran STATIC arrays.f90 c_api.f90 cistern.f90 pools.f90 typed.F90)
add_library(cistern::fortran ALIAS cistern_fortran)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set_target_properties(cistern_fortran PROPERTIES
  EXPORT_NAME fortran POSITION_INDEPENDENT_CODE ON Fortran_MODULE_DIRECTORY ${modules}
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
cistern_warn_in_fortran(cistern_fortran)
target_include_directories(cistern_fortran PUBLIC $<BUILD_INTERFACE:${modules}>)
target_link_libraries(cistern_fortran PUBLIC cistern::cistern)

if(PROJECT_IS_TOP_LEVEL)
  set(folder ${CMAKE_INSTALL_INCLUDEDIR}/cistern/fortran)
  install(TARGETS cistern_fortran EXPORT cistern INCLUDES DESTINATION ${folder})
  install(DIRECTORY ${modules}/ DESTINATION ${folder} FILES_MATCHING PATTERN *.mod)
endif()
