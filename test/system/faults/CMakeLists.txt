cistern_add_test(faults_test LIBRARIES cistern::cistern_static cistern::cuda_static cistern_test_gpu
  SOURCES capacity_test.cpp driver_test.cpp)
# capacity_test.cpp stands in for the kernel's files.
target_link_options(faults_test PRIVATE LINKER:--wrap=open)
