cistern_add_stand_in(stand_in_xe
  built_ins.cpp device.cpp engine.cpp kernels.cpp preload.cpp queries.cpp)
add_dependencies(runtime_tests level_zero_test)

set(own_cases level_zero_test --gtest_filter=*RealLevelZero*)
foreach(device b580 max1100)
  cistern_leave_out(${device} capture
    "Level Zero has captures only as an extension of Intel's, which Cistern does not use" *Capture*)
  cistern_test_runtime(${device} level_zero RealLevelZero)
  cistern_add_run_on(${device} level_zero ${own_cases})
  cistern_add_unchanged(${device} unchanged unchanged_level_zero)
endforeach()

# The driver keeps what is freed only on the B580, and reuses it only while it sees one device.
cistern_add_run_on(b580 alone_level_zero ${own_cases})
cistern_add_run_on(b580 alone_check cistern check level_zero:0)
set_tests_properties(b580.alone_level_zero b580.alone_check
  PROPERTIES ENVIRONMENT ZE_AFFINITY_MASK=0)
