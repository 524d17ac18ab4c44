set(left_out Jemalloc*)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
  # The longest of those with one thread, and the forms of a driver that differ in no lock.
  list(APPEND left_out *.FillsWithAPattern* *.GivesBlocksOfAnySize* *.HonoursEveryAlignment*
    *.CopiesBetweenEveryKind* SimulatedHip5/* LevelZeroLoader/*)
endif()
list(JOIN left_out : left_out)
cistern_add_test(conformance_test FILTER -${left_out}
  LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  block_test.cpp fixture.cpp pairs.cpp pool_test.cpp stream_order_test.cpp thread_test.cpp
  transfer_test.cpp)
add_dependencies(conformance_test cistern_cuda)
