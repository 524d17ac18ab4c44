add_library(simulated_level_zero_face OBJECT devices.cpp events.cpp lists.cpp memory.cpp sharing.cpp)
cistern_configure_target(simulated_level_zero_face)
set(objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_level_zero_face>)

# It has the loader's functions, so it needs no loader.
cistern_add_simulated_library(simulated_level_zero ${objects})

# The same under the loader's soname, for the tests of the driver search alone.
cistern_add_simulated_library(simulated_libze_loader ${objects})
set_target_properties(simulated_libze_loader PROPERTIES OUTPUT_NAME ze_loader SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated/installed)

find_path(CISTERN_LEVEL_ZERO_INCLUDE_DIR level_zero/ze_ddi.h
  DOC "The folder of the level_zero/ headers that the tests with the real loader need")
if(EXISTS "${CISTERN_LEVEL_ZERO_INCLUDE_DIR}/level_zero/ze_ddi.h")
  cistern_add_simulated_library(simulated_level_zero_driver ${objects} tables.cpp)
  target_include_directories(simulated_level_zero_driver SYSTEM PRIVATE
    ${CISTERN_LEVEL_ZERO_INCLUDE_DIR})
  add_dependencies(simulated_level_zero simulated_level_zero_driver)
endif()
