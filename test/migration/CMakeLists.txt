cistern_add_test(migration_test LIBRARIES cistern::cistern cistern_test_gpu ${CMAKE_DL_LIBS} SOURCES
  attached_test.cpp busy_test.cpp checkpoint_test.cpp disk_test.cpp fault_test.cpp format_test.cpp
  handle_test.cpp hardware_test.cpp migrate_test.cpp ownership_test.cpp restore_test.cpp
  suspend_test.cpp
  ../conformance/fixture.cpp ${PROJECT_SOURCE_DIR}/benchmark/cuda_driver.cpp
  ${PROJECT_SOURCE_DIR}/src/migration/images/checksum.cpp)
target_compile_definitions(migration_test PRIVATE STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stored")
add_dependencies(migration_test sharing_peer)
