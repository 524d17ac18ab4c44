cistern_add_stand_in(stand_in_kfd
  compute_packets.cpp copy_packets.cpp driver.cpp kernels.cpp kfd.cpp libc.cpp libdrm.cpp memory.cpp
  shared_ranges.cpp topology.cpp)
add_dependencies(runtime_tests hip_quirk_test)

cistern_leave_out(hip6 fill_of_registered_memory
  "HIP 6 fills registered memory from the host, and so waits for the stream"
  Registration.PinsJustItsRangeAndOutlivesThePool/RealHip)

foreach(runtime hip6 hip7)
  cistern_test_runtime(${runtime} hip RealHip)
  cistern_add_run_on(${runtime} quirks hip_quirk_test --gtest_filter=*RealHip*)
  cistern_add_unchanged(${runtime} unchanged unchanged_${runtime})
  # With one device, a reset frees pinned and managed memory too.
  cistern_add_run_on(${runtime} reset_of_the_only_device every_vendor_test
    --gtest_filter=Reset.*RealHip*)
  set_property(TEST ${runtime}.reset_of_the_only_device PROPERTY ENVIRONMENT ROCR_VISIBLE_DEVICES=0)
endforeach()
