set(prefix ${PROJECT_BINARY_DIR}/runtimes/sycl)
if(NOT EXISTS ${prefix}/fetched OR NOT TARGET cistern_run OR NOT CISTERN_LEVEL_ZERO_INCLUDE_DIR)
  add_test(NAME sycl COMMAND ${CMAKE_COMMAND} -E echo "Left out: SYCL's runtime has not been fetched")
  set_tests_properties(sycl PROPERTIES LABELS runtimes SKIP_REGULAR_EXPRESSION "Left out")
  return()
endif()

add_executable(unchanged_sycl program.cpp)
cistern_configure_test_part(unchanged_sycl)
target_compile_options(unchanged_sycl PRIVATE -O0)
target_compile_definitions(unchanged_sycl PRIVATE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)
target_link_libraries(unchanged_sycl PRIVATE ${prefix}/lib/libsycl.so simulated_libze_loader)

cistern_add_test(umf_test SOURCES umf_test.cpp LIBRARIES cistern::umf cistern::cistern ${prefix}/lib/libumf.so)
set_property(DIRECTORY PROPERTY LABELS runtimes)
add_dependencies(runtime_tests umf_test)
foreach(target unchanged_sycl umf_test)
  target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include)
endforeach()

execute_process(COMMAND python3 -c "import sys; print(sys.executable, sys.base_prefix, sep=';', end='')"
  OUTPUT_VARIABLE python)
list(POP_BACK python python_home)
# Unified Runtime has an adapter for each of the two.
foreach(device b580 max1100)
  cistern_add_unchanged(${device} sycl unchanged_sycl)
  cistern_add_unchanged(${device} dpctl ${python} ${CMAKE_CURRENT_SOURCE_DIR}/program.py)
  set_property(TEST ${device}.dpctl PROPERTY ENVIRONMENT PYTHONPATH=${prefix}/python PYTHONHOME=${python_home})
endforeach()

# Unified Runtime does best on that one.
add_test(NAME max1100.sycl_traces
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/traces.sh ${PROJECT_BINARY_DIR} tables_small)
set_tests_properties(max1100.sycl_traces PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
