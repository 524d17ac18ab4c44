add_executable(first_pool first_pool.c)
cistern_configure_target(first_pool)
target_link_libraries(first_pool PRIVATE cistern::cistern)
add_test(NAME example_first_pool COMMAND first_pool)
set_tests_properties(example_first_pool PROPERTIES
  PASS_REGULAR_EXPRESSION "hello from the pool\n$")
