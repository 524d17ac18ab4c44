set(environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CMAKE=${CMAKE_COMMAND})

# The label lets a build with sanitizers, which change what is linked, leave these out.
function(cistern_add_package_test name script)
  add_test(NAME package_${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.sh ${ARGN})
  set_tests_properties(package_${name} PROPERTIES
    ENVIRONMENT "${environment}" LABELS package SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

cistern_add_package_test(binaries binaries ${cistern_libraries})
cistern_add_package_test(headers headers)
cistern_add_package_test(modules modules)
cistern_add_package_test(layering layering)
cistern_add_package_test(installed installed ${cistern_libraries})
cistern_add_package_test(plugins plugins)
cistern_add_package_test(from_git subproject git)
cistern_add_package_test(from_folder subproject folder)
