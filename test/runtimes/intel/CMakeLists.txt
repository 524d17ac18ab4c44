foreach(device b580 max1100)
  cistern_test_runtime(${device} level_zero RealLevelZero)
endforeach()
