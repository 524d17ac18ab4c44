# The application's side of a GPU test, on the simulated GPU or a real one.
add_library(cistern_test_gpu STATIC gpu.cpp gpu_cuda.cpp gpu_cuda_api.cpp)
cistern_configure_target(cistern_test_gpu)
target_include_directories(cistern_test_gpu PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(cistern_test_gpu PRIVATE ${CMAKE_DL_LIBS} -pthread)
add_dependencies(cistern_test_gpu simulated_cuda cistern_cuda)
