set(cistern_package_environment
  SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CMAKE=${CMAKE_COMMAND})
set(cistern_package_environment ${cistern_package_environment} PARENT_SCOPE)

# The label lets a build with sanitizers, which change what is linked, leave these out.
function(cistern_add_package_test name script)
  add_test(NAME package_${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.sh ${ARGN})
  set_tests_properties(package_${name} PROPERTIES
    ENVIRONMENT "${cistern_package_environment}" LABELS package SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

cistern_add_package_test(binaries binaries ${cistern_libraries})
cistern_add_package_test(headers headers)
cistern_add_package_test(modules modules)
get_property(parts GLOBAL PROPERTY CISTERN_PARTS)
get_target_property(is_unity cistern_static UNITY_BUILD)
set(objects "")
if(NOT is_unity)
  foreach(part ${parts} cistern_static)
    string(APPEND objects "$<JOIN:$<TARGET_OBJECTS:${part}>,\n>\n")
  endforeach()
endif()
file(GENERATE OUTPUT objects_$<CONFIG>.txt CONTENT "${objects}")
cistern_add_package_test(layering layering ${CMAKE_CURRENT_BINARY_DIR}/objects_$<CONFIG>.txt)
cistern_add_package_test(installed installed ${cistern_libraries})
cistern_add_package_test(plugins plugins)
cistern_add_package_test(from_git subproject git)
cistern_add_package_test(from_folder subproject folder)
