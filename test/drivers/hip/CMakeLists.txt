add_library(simulated_hip_face OBJECT graphs.cpp memory.cpp runtime.cpp sharing.cpp streams.cpp)
cistern_configure_target(simulated_hip_face)

foreach(major 5 6 7)
  add_library(simulated_hip${major}_form OBJECT form.cpp)
  cistern_configure_target(simulated_hip${major}_form)
  target_compile_definitions(simulated_hip${major}_form PRIVATE CISTERN_HIP_MAJOR=${major})
  set(objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_hip_face>
    $<TARGET_OBJECTS:simulated_hip${major}_form>)
  cistern_add_simulated_library(simulated_hip${major} ${objects})

  # The same under the real runtime's soname, for the tests of the driver search alone.
  cistern_add_simulated_library(simulated_libamdhip${major} ${objects})
  set_target_properties(simulated_libamdhip${major} PROPERTIES
    OUTPUT_NAME amdhip64 SOVERSION ${major}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated/rocm${major})
endforeach()

foreach(library hip_over_cuda hip_over_simulated_cuda)
  cistern_add_simulated_library(${library} over_cuda.cpp ../../support/gpu_cuda_api.cpp)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(hip_over_simulated_cuda PRIVATE CISTERN_OVER_SIMULATION)
