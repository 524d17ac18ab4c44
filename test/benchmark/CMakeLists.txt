add_library(driver_with_pool MODULE cupti.c driver_with_pool.c)
cistern_configure_target(driver_with_pool)
set_target_properties(driver_with_pool PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated)
target_compile_definitions(driver_with_pool PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(driver_with_pool PRIVATE simulated_cuda)

add_test(NAME benchmark_test
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/benchmark_test.py)
set_tests_properties(benchmark_test PROPERTIES
  TIMEOUT 600 ENVIRONMENT CISTERN_BUILD=${PROJECT_BINARY_DIR})
