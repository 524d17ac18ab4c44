cistern_add_test(cxx_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  array_order_test.cpp array_test.cpp pool_test.cpp)
add_dependencies(cxx_test cistern_cuda cistern_hip cistern_level_zero)

if(CISTERN_CUDA_KERNELS)
  add_executable(cccl_test cccl_test.cu)
  set_target_properties(cccl_test PROPERTIES
    CUDA_STANDARD 17 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(cccl_test PRIVATE cistern::cistern cistern_test_main)
  cistern_add_cases(cccl_test cccl_test)
endif()

if(TARGET cistern::fortran)
  add_library(fortran_checks OBJECT checks.F90)
  set_target_properties(fortran_checks PROPERTIES Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(fortran_checks PRIVATE -O0 $<$<Fortran_COMPILER_ID:GNU>:-ffree-line-length-none>)
  cistern_warn_in_fortran(fortran_checks)
  target_link_libraries(fortran_checks PUBLIC cistern::fortran)
  cistern_add_test(fortran_test LIBRARIES fortran_checks cistern_test_gpu SOURCES fortran_test.cpp)
  add_dependencies(fortran_test cistern_cuda cistern_hip cistern_level_zero)
endif()

find_program(CISTERN_JULIA julia DOC "The julia that tests the package")
if(CISTERN_JULIA AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  set(package ${PROJECT_SOURCE_DIR}/bindings/julia)
  set(julia ${CISTERN_JULIA} --startup-file=no --threads=4 -O0 --project=${package})
  add_test(NAME julia_test COMMAND ${julia} ${package}/test/runtests.jl
    cuda,memory=managed,driver=$<TARGET_FILE:simulated_cuda>)
  add_test(NAME example_julia COMMAND ${julia} ${PROJECT_SOURCE_DIR}/examples/arrays.jl)
  set_tests_properties(example_julia PROPERTIES PASS_REGULAR_EXPRESSION "10.0 in 1 block")
  set_property(TEST julia_test example_julia PROPERTY ENVIRONMENT
    CISTERN_LIBRARY=$<TARGET_FILE:cistern> JULIA_DEPOT_PATH=${CMAKE_CURRENT_BINARY_DIR}/depot:)
else()
  add_test(NAME julia_test COMMAND ${CMAKE_COMMAND} -E echo "no julia, or a build with sanitizers")
  set_tests_properties(julia_test PROPERTIES SKIP_REGULAR_EXPRESSION "no julia")
endif()
