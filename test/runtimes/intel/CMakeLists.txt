cistern_add_stand_in(stand_in_xe
  built_ins.cpp device.cpp engine.cpp kernels.cpp preload.cpp queries.cpp)

foreach(device b580 max1100)
  cistern_test_runtime(${device} level_zero RealLevelZero)
endforeach()
