cistern_add_test(level_zero_test LIBRARIES ${with_plugin}
  SOURCES abi_test.cpp intel_test.cpp keys_test.cpp lists_test.cpp loader_test.cpp setup_test.cpp)
add_dependencies(level_zero_test simulated_libze_loader)

if(NOT TARGET simulated_level_zero_driver)
  foreach(name example_runtime_provider example_runtime_sharing)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "no Level Zero headers")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "headers")
  endforeach()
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

# This one opens the real loader, which is told to validate, and to take the simulated GPU.
add_executable(runtime_sharing ${PROJECT_SOURCE_DIR}/examples/runtime_sharing.c)
cistern_configure_target(runtime_sharing)
target_include_directories(runtime_sharing SYSTEM PRIVATE ${CISTERN_LEVEL_ZERO_INCLUDE_DIR})
target_link_libraries(runtime_sharing PRIVATE cistern::cistern ${CMAKE_DL_LIBS})
add_dependencies(runtime_sharing cistern_level_zero simulated_level_zero_driver)
add_test(NAME example_runtime_sharing COMMAND ${CMAKE_COMMAND} -E env
  ZE_ENABLE_ALT_DRIVERS=$<TARGET_FILE:simulated_level_zero_driver> ZE_ENABLE_VALIDATION_LAYER=1
  ZE_ENABLE_PARAMETER_VALIDATION=1 $<TARGET_FILE:runtime_sharing>)
set_tests_properties(example_runtime_sharing PROPERTIES
  SKIP_REGULAR_EXPRESSION "no Level Zero loader" PASS_REGULAR_EXPRESSION
  "^the importer reads a question\nthe exporter reads an answer\nafter the free: CISTERN_STALE\n$")
