# test/python follows the page on training.
function(cistern_follow_page page)
  add_test(NAME guide_${page} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/page_test.sh ${page} ${ARGN})
  set_tests_properties(guide_${page} PROPERTIES ENVIRONMENT "${cistern_package_environment}"
    LABELS package SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

cistern_follow_page(install)
cistern_follow_page(embed mpicc mpirun)
cistern_follow_page(tune)
cistern_follow_page(provider)
if(TARGET cistern::fortran AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
  cistern_follow_page(simulate gfortran)
  if(TARGET cistern_run AND TARGET cistern_names)
    cistern_follow_page(debug gfortran)
  endif()
endif()
if(TARGET cistern_run AND TARGET cistern_malloc)
  cistern_follow_page(run)
  set_tests_properties(guide_run PROPERTIES RUN_SERIAL ON)
endif()

find_program(CISTERN_PYTHON python3)
if(CISTERN_PYTHON)
  add_test(NAME guide_links
    COMMAND ${CISTERN_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR})
endif()
