cistern_add_test(hip_test LIBRARIES ${with_plugin} SOURCES provider_test.cpp runtime_test.cpp)
add_dependencies(hip_test cistern_level_zero simulated_libamdhip5 simulated_libamdhip7)

cistern_add_test(hip_quirk_test LIBRARIES ${with_plugin} SOURCES quirk_test.cpp)
if(NOT WIN32)
  add_dependencies(hip_quirk_test sharing_peer)
endif()

find_path(CISTERN_HIP_INCLUDE_DIR hip/hip_runtime_api.h
  HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include
  DOC "The folder above the hip/hip_runtime_api.h that a test holds Cistern's declarations against")
cistern_add_test(hip_abi_test SOURCES abi_test.cpp)
target_include_directories(hip_abi_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
if(EXISTS "${CISTERN_HIP_INCLUDE_DIR}/hip/hip_runtime_api.h")
  target_include_directories(hip_abi_test SYSTEM PRIVATE ${CISTERN_HIP_INCLUDE_DIR})
  target_compile_definitions(hip_abi_test PRIVATE CISTERN_HAVE_HIP_HEADER __HIP_PLATFORM_AMD__)
endif()
