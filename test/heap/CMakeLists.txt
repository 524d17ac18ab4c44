# The heap with nothing else of libcistern.
cistern_add_test(heap_test LIBRARIES cistern_part_heap cistern::headers SOURCES
  blocks_test.cpp fake_device.cpp heap_test.cpp order_test.cpp pages_test.cpp space_test.cpp
  streams_test.cpp)
