# The tests that run under Wine and QEMU: those that need no fork or second process. The target
# cross_tests builds them.
set(sources
  conformance/contract_test.cpp conformance/fixture.cpp conformance/pairs.cpp
  conformance/stream_order_test.cpp
  core/address_map_test.cpp core/plugin_test.cpp core/provider_test.cpp core/spec_test.cpp
  core/status_test.cpp pools/untouchable_test.cpp cross/moving_test.cpp)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/test/)
cistern_add_test(cross_test LIBRARIES cistern_checks cistern_test_gpu ${CMAKE_DL_LIBS}
  SOURCES ${sources} ../core/plain_plugin.c)
target_compile_definitions(cross_test PRIVATE
  STORED_FOLDER="${PROJECT_SOURCE_DIR}/test/migration/stored")
add_custom_target(cross_tests)
add_dependencies(cross_tests cross_test first_pool arrays)

# Emulation is slow, so a run of a program has only the tests that pass its filter.
function(cistern_select_tests name program filter)
  if(NOT TEST ${name})
    add_test(NAME ${name} COMMAND ${program})
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT GTEST_FILTER=${filter})
endfunction()

set(slow *.TellsHundredsOfPoolsApart:*.RandomText*:*.trim_race/*)
cistern_select_tests(cross_test cross_test -*/Every*Pool.*:${slow})
cistern_select_tests(cross_host cross_test Os/*/heap:Os/*/direct:Os/*/arena:Fixed/*/heap-${slow})
cistern_select_tests(cross_file cross_test File/*/heap-${slow})
cistern_select_tests(cross_gpu cross_test
  SimulatedCuda/*/heap:SimulatedHip6/*/heap:SimulatedLevelZero/*/heap-${slow})

if(NOT WIN32)
  target_sources(cross_test PRIVATE page_size_test.cpp)
  cistern_compile_alone(cross_test page_size_test.cpp)
  # With such pages QEMU cannot map a file before it is extended, so cross_file keeps 4 KiB.
  set_property(TEST cross_test cross_host cross_gpu APPEND PROPERTY ENVIRONMENT QEMU_PAGESIZE=65536)
  return()
endif()

cistern_add_test(windows_test LIBRARIES cistern::cistern_static cistern_test_gpu
  SOURCES windows_test.cpp)
add_dependencies(windows_test
  cistern_plain simulated_libcuda simulated_libamdhip6 simulated_libamdhip7 simulated_libze_loader)
add_dependencies(cross_tests windows_test cistern_cli)
# It leaves a driver loaded that another test must find missing.
cistern_select_tests(windows_classify windows_test Classify.*)
cistern_select_tests(windows_test windows_test -Classify.*)

cistern_share_precompiled_headers(cistern_replay)
add_test(NAME windows_check COMMAND cistern_cli check os,limit=64MiB)
add_test(NAME windows_replay
  COMMAND cistern_cli replay ${PROJECT_SOURCE_DIR}/examples/sample_trace.csv --verify --pool os)

add_test(NAME windows_dlls COMMAND ${CMAKE_COMMAND} -E env SOURCE=${PROJECT_SOURCE_DIR}
  BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} OBJDUMP=${CMAKE_OBJDUMP}
  bash ${CMAKE_CURRENT_SOURCE_DIR}/dlls_test.sh cuda hip level_zero)
