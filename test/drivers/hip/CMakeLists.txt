add_library(simulated_hip_face OBJECT graphs.cpp memory.cpp runtime.cpp sharing.cpp streams.cpp)
cistern_configure_test_part(simulated_hip_face)
cistern_share_precompiled_headers(simulated_hip_face)
target_include_directories(simulated_hip_face PRIVATE ${PROJECT_SOURCE_DIR}/include)

foreach(major 5 6 7)
  add_library(simulated_hip${major}_form OBJECT form.cpp)
  cistern_configure_test_part(simulated_hip${major}_form)
  cistern_share_precompiled_headers(simulated_hip${major}_form)
  target_compile_definitions(simulated_hip${major}_form PRIVATE CISTERN_HIP_MAJOR=${major})
  set(objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_hip_face>
    $<TARGET_OBJECTS:simulated_hip${major}_form>)
  cistern_add_simulated_library(simulated_hip${major} ${objects})
  cistern_add_simulated_installation(simulated_libamdhip${major} rocm${major}
    amdhip64 ${major} amdhip64$<$<NOT:$<EQUAL:${major},5>>:_${major}> ${objects})
endforeach()

foreach(library hip_over_cuda hip_over_simulated_cuda)
  cistern_add_simulated_library(${library} over_cuda.cpp ../../support/gpu_cuda_api.cpp)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(hip_over_simulated_cuda PRIVATE CISTERN_OVER_SIMULATION)
