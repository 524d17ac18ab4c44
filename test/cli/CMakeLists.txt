add_library(cistern_faulty MODULE faulty_pool.cpp)
target_include_directories(cistern_faulty PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_library(driver_with_pool MODULE driver_with_pool.c)
target_compile_definitions(driver_with_pool PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(driver_with_pool PRIVATE simulated_cuda)

# Not beside libcistern, where every program would find them.
foreach(module cistern_faulty driver_with_pool)
  cistern_configure_target(${module})
  set_target_properties(${module} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cli_test)
endforeach()

cistern_add_test(cli_test
  SOURCES benchmark_test.cpp command_test.cpp player_test.cpp replay_test.cpp trace_test.cpp
  LIBRARIES cistern_replay)
add_dependencies(cli_test cistern_cli replay_benchmark cistern_faulty driver_with_pool stub_cuda)

add_test(NAME cli_json COMMAND ${CMAKE_COMMAND}
  -DCOMMAND_PATH=$<TARGET_FILE:cistern_cli>
  -DDRIVER_FOLDER=$<TARGET_FILE_DIR:simulated_libcuda>
  -DTRACE=${PROJECT_SOURCE_DIR}/examples/sample_trace.csv
  -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/json_test.cmake)
