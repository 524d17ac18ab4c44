cistern_add_test(debug_test LIBRARIES cistern_replay cistern_test_gpu
  SOURCES describe_test.cpp guard_test.cpp recorder_test.cpp)

# A program with faults, for the memory checkers to find. libcistern itself need not know of them.
add_executable(faulty_program faulty_program.c)
cistern_configure_target(faulty_program)
target_link_libraries(faulty_program PRIVATE cistern::cistern)
target_compile_options(faulty_program PRIVATE -O0)
if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize")
  add_test(NAME debug_memcheck
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checker_test.sh memcheck $<TARGET_FILE:faulty_program>)
  add_test(NAME debug_asan COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checker_test.sh asan
    $<TARGET_FILE:cistern> ${CMAKE_C_COMPILER})
  set_tests_properties(debug_memcheck debug_asan PROPERTIES SKIP_RETURN_CODE 77)
endif()

function(cistern_add_sites_test name compiler program)
  add_test(NAME debug_sites_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sites_test.sh
    ${PROJECT_BINARY_DIR} ${compiler} ${CMAKE_CURRENT_SOURCE_DIR}/${program} ${ARGN})
endfunction()

get_property(has_libdw GLOBAL PROPERTY CISTERN_HAS_LIBDW)
if(has_libdw AND TARGET cistern_run)
  cistern_add_sites_test(cxx ${CMAKE_CXX_COMPILER} planted.cpp -std=c++17 -I${PROJECT_SOURCE_DIR}/include)
  if(TARGET cistern_fortran AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    cistern_add_sites_test(fortran ${CMAKE_Fortran_COMPILER} planted.f90
      -I$<TARGET_PROPERTY:cistern_fortran,Fortran_MODULE_DIRECTORY> $<TARGET_FILE:cistern_fortran>)
  endif()
endif()
