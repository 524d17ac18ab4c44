add_library(simulated_level_zero_face OBJECT
  devices.cpp events.cpp imported_pointers.cpp lists.cpp memory.cpp quirks.cpp sharing.cpp)
cistern_configure_test_part(simulated_level_zero_face)
cistern_share_precompiled_headers(simulated_level_zero_face)
set(objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_level_zero_face>)

# It has the loader's functions, so it needs no loader.
cistern_add_simulated_library(simulated_level_zero ${objects})
cistern_add_simulated_installation(simulated_libze_loader installed ze_loader 1 ze_loader ${objects})

find_path(CISTERN_LEVEL_ZERO_INCLUDE_DIR level_zero/ze_ddi.h
  DOC "The folder of the level_zero/ headers that the tests with the real loader need")
if(EXISTS "${CISTERN_LEVEL_ZERO_INCLUDE_DIR}/level_zero/ze_ddi.h")
  cistern_add_simulated_library(simulated_level_zero_driver ${objects} tables.cpp)
  target_include_directories(simulated_level_zero_driver SYSTEM PRIVATE
    ${CISTERN_LEVEL_ZERO_INCLUDE_DIR})
  add_dependencies(simulated_level_zero simulated_level_zero_driver)
endif()
