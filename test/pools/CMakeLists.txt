cistern_add_test(pools_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  cost_test.cpp model.cpp model_owner.cpp model_test.cpp untouchable_test.cpp)
add_dependencies(pools_test cistern_cuda)
