set(examples ${PROJECT_SOURCE_DIR}/examples/plugin)
add_library(cistern_bump MODULE ${examples}/bump.c)
add_library(cistern_guarded MODULE ${examples}/guarded.c)
add_library(cistern_quota MODULE ${examples}/quota.c)
add_library(cistern_faulty MODULE faulty_pool.cpp)
add_library(cistern_flawed MODULE flawed_provider.cpp)
add_library(cistern_spoiled MODULE spoiled_pool.cpp ${examples}/bump.c)
set(plugins
  cistern_bump cistern_faulty cistern_flawed cistern_guarded cistern_quota cistern_spoiled)
foreach(plugin ${plugins})
  target_link_libraries(${plugin} PRIVATE cistern::headers -pthread)
endforeach()

# Not beside libcistern, where every program would find them.
foreach(module ${plugins})
  cistern_configure_target(${module})
  set_target_properties(${module} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cli_test)
endforeach()

cistern_add_test(cli_test
  SOURCES check_test.cpp command_test.cpp inspect_test.cpp replay_test.cpp report_test.cpp
  LIBRARIES cistern_cli_text cistern_replay)
add_dependencies(cli_test cistern_cli ${plugins} stub_cuda cistern_level_zero simulated_cuda
  simulated_level_zero)

add_test(NAME cli_json COMMAND ${CMAKE_COMMAND}
  -DCOMMAND_PATH=$<TARGET_FILE:cistern_cli>
  -DDRIVER_FOLDER=$<TARGET_FILE_DIR:simulated_libcuda>
  -DTRACE=${PROJECT_SOURCE_DIR}/examples/sample_trace.csv
  -DRECORDING=${PROJECT_SOURCE_DIR}/test/replay/traces/version_1.csv
  -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/json_test.cmake)

# What it tests is the page, which no sanitizer changes.
find_program(CISTERN_CHROMIUM chromium-headless-shell DOC "The browser that tests the report")
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  set(browser_test python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/browser_test.py $<TARGET_FILE:cistern_cli> ${CISTERN_CHROMIUM})
  if(NOT CISTERN_CHROMIUM)
    set(browser_test ${CMAKE_COMMAND} -E echo "Left out: chromium-headless-shell was not found")
  endif()
  add_test(NAME cli_browser COMMAND ${browser_test})
  set_tests_properties(cli_browser PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "Left out")
endif()
