foreach(runtime hip6 hip7)
  cistern_test_runtime(${runtime} hip RealHip)
endforeach()
