cistern_add_test(conformance_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  block_test.cpp fixture.cpp pairs.cpp pool_test.cpp stream_order_test.cpp thread_test.cpp
  transfer_test.cpp)
add_dependencies(conformance_test cistern_cuda)
set_property(TEST conformance_test PROPERTY ENVIRONMENT GTEST_FILTER=-Jemalloc*)
