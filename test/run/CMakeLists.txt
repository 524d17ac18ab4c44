if(NOT TARGET cistern_run)
  return()
endif()

# A program that runs out of memory trims all the others, so these run alone.
cistern_add_test(run_test SERIAL SOURCES command_test.cpp cuda_test.cpp suspend_test.cpp
  LIBRARIES simulated_libcuda cistern::cistern ${CMAKE_DL_LIBS})
add_library(ucm_watcher MODULE watcher.c)
cistern_configure_test_part(ucm_watcher)
cistern_put_library_in(ucm_watcher simulated)
target_compile_definitions(ucm_watcher PRIVATE _GNU_SOURCE)
target_link_libraries(ucm_watcher PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(run_test cistern_cli ucm_watcher)

# Programs that know only their vendor's header. They link the simulated driver under the real one's
# name, so that test/runtimes can run them on that too.
function(cistern_add_unchanged_program name source driver)
  add_executable(${name} ${source})
  cistern_configure_test_part(${name})
  target_compile_definitions(${name} PRIVATE __HIP_PLATFORM_AMD__ _GNU_SOURCE)
  target_link_libraries(${name} PRIVATE ${driver} ${CMAKE_DL_LIBS})
  add_dependencies(${name} cistern_cli)
  add_test(NAME ${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/traced.sh ${PROJECT_BINARY_DIR} simulated $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES RUN_SERIAL ON TIMEOUT 600)
endfunction()

find_path(CISTERN_HIP_INCLUDE_DIR hip/hip_runtime_api.h)
if(CISTERN_HIP_INCLUDE_DIR)
  cistern_add_unchanged_program(unchanged_hip6 hip_program.c simulated_libamdhip6)
  cistern_add_unchanged_program(unchanged_hip7 hip_program.c simulated_libamdhip7)
endif()
if(CISTERN_LEVEL_ZERO_INCLUDE_DIR)
  cistern_add_unchanged_program(unchanged_level_zero level_zero_program.c simulated_libze_loader)
endif()
