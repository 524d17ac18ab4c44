set(left_out Jemalloc*)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
  # The longest of those with one thread, and the forms of a driver that differ in no lock.
  list(APPEND left_out *.fills/* *.integrity/* *.alignment/* *.copies/*
    SimulatedHip5/* LevelZeroLoader/*)
endif()
list(JOIN left_out : left_out)
cistern_add_test(conformance_test FILTER -${left_out}
  LIBRARIES cistern_checks cistern_test_gpu
  SOURCES contract_test.cpp fixture.cpp pairs.cpp stream_order_test.cpp)
add_dependencies(conformance_test cistern_cuda)
