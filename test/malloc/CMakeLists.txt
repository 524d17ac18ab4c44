if(NOT TARGET cistern_malloc)
  return()
endif()

cistern_add_test(malloc_test ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:cistern_malloc>
  SOURCES family_test.cpp LIBRARIES ${CMAKE_DL_LIBS})
add_dependencies(malloc_test cistern_malloc cistern_jemalloc)

add_test(NAME malloc_programs COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs_test.sh
  $<TARGET_FILE:cistern_malloc> ${PROJECT_SOURCE_DIR} ${CMAKE_CXX_COMPILER})
set_tests_properties(malloc_programs PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
