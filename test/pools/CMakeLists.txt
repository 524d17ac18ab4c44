# The model checks a heap's invariants with its own copy of that code.
cistern_add_test(pools_test LIBRARIES cistern::cistern cistern_part_heap cistern_test_gpu SOURCES
  address_test.cpp booth_test.cpp cost_test.cpp model.cpp model_owner.cpp model_test.cpp
  neighbour_test.cpp partition_test.cpp untouchable_test.cpp)
add_dependencies(pools_test cistern_cuda)

cistern_add_test(footprint_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  budget_test.cpp move_test.cpp pressure_test.cpp resident_test.cpp resize_test.cpp
  segment_test.cpp ../conformance/fixture.cpp)
cistern_compile_alone(footprint_test pressure_test.cpp)

cistern_add_test(capture_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  busy_stream_test.cpp capture_test.cpp other_pool_test.cpp)
