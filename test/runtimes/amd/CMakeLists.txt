cistern_add_stand_in(stand_in_kfd
  compute_packets.cpp copy_packets.cpp driver.cpp kernels.cpp kfd.cpp libc.cpp libdrm.cpp memory.cpp
  shared_ranges.cpp topology.cpp)

foreach(runtime hip6 hip7)
  cistern_test_runtime(${runtime} hip RealHip)
endforeach()
