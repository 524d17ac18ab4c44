cistern_add_test(level_zero_test LIBRARIES ${with_plugin}
  SOURCES abi_test.cpp keys_test.cpp lists_test.cpp loader_test.cpp setup_test.cpp)
add_dependencies(level_zero_test simulated_libze_loader)

if(NOT TARGET simulated_level_zero_driver)
  add_test(NAME example_runtime_provider COMMAND ${CMAKE_COMMAND} -E echo "no Level Zero headers")
  set_tests_properties(example_runtime_provider PROPERTIES SKIP_REGULAR_EXPRESSION "headers")
  return()
endif()
target_include_directories(level_zero_test SYSTEM PRIVATE ${CISTERN_LEVEL_ZERO_INCLUDE_DIR})
set_property(SOURCE abi_test.cpp PROPERTY COMPILE_DEFINITIONS CISTERN_HAVE_LEVEL_ZERO_HEADER)
set_property(SOURCE abi_test.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# The simulated GPU takes the place of the loader that a user would link.
add_executable(runtime_provider ${PROJECT_SOURCE_DIR}/examples/runtime_provider.c)
cistern_configure_target(runtime_provider)
target_include_directories(runtime_provider SYSTEM PRIVATE ${CISTERN_LEVEL_ZERO_INCLUDE_DIR})
target_link_libraries(runtime_provider PRIVATE cistern::cistern simulated_level_zero)
add_dependencies(runtime_provider cistern_level_zero)
add_test(NAME example_runtime_provider COMMAND runtime_provider)
set_tests_properties(example_runtime_provider PROPERTIES PASS_REGULAR_EXPRESSION
  "^registered [0-9]+ bytes\n1000 device buffers. 0 bytes still registered\n$")
