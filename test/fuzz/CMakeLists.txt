cistern_add_test(limits_test LIBRARIES cistern::cistern_static SOURCES limits_test.cpp)

option(CISTERN_FUZZERS "Build the parsers' libFuzzer targets, which need Clang" OFF)
if(NOT CISTERN_FUZZERS)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "CISTERN_FUZZERS needs Clang; set CC and CXX, in a new build folder")
endif()

# NAME_fuzzer.cpp, with PARSERS compiled again for coverage. The linker takes those copies, and the
# rest from the static library. Its test is a fixed count of runs, from the SEEDS folders.
function(cistern_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RUNS;LONGEST_BYTES" "SEEDS;PARSERS")
  set(target ${name}_fuzzer)
  list(TRANSFORM arg_PARSERS PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(${target} ${target}.cpp ${arg_PARSERS})
  # A copy replaces a whole object of the library.
  get_property(parts GLOBAL PROPERTY CISTERN_PARTS)
  cistern_compile_alone("${parts}" ${arg_PARSERS})
  cistern_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0 -fsanitize=fuzzer)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${target} PRIVATE cistern::cistern_static)
  if(name STREQUAL spec)
    target_precompile_headers(${target} PRIVATE fuzzer.hpp <algorithm> <atomic> <charconv> <chrono>
      <functional> <map> <memory> <mutex> <optional> <thread> <unordered_map> <vector>)
  else()
    target_precompile_headers(${target} REUSE_FROM spec_fuzzer)
  endif()

  # Given a folder, libFuzzer would add to it, and the next run would start from other inputs.
  list(TRANSFORM arg_SEEDS APPEND /*)
  file(GLOB seeds CONFIGURE_DEPENDS ${arg_SEEDS})
  list(JOIN seeds , seeds)
  add_test(NAME fuzz_${name} COMMAND ${target} -seed=1 -runs=${arg_RUNS} -seed_inputs=${seeds}
    -max_len=${arg_LONGEST_BYTES} -malloc_limit_mb=256 -timeout=60 -verbosity=0)
  set_tests_properties(fuzz_${name} PROPERTIES ENVIRONMENT CISTERN_DEBUG=off LABELS fuzz TIMEOUT 600)
endfunction()

cistern_add_fuzzer(spec RUNS 10000 LONGEST_BYTES 9000 SEEDS seeds/spec
  PARSERS src/core/spec/options.cpp src/core/spec/size.cpp src/core/spec/spec.cpp src/core/spec/text.cpp)
cistern_add_fuzzer(checkpoint RUNS 2000 LONGEST_BYTES 8192 SEEDS ../migration/stored
  PARSERS src/migration/images/checkpoint_file.cpp)
cistern_add_fuzzer(sharing RUNS 5000 LONGEST_BYTES 2048 SEEDS seeds/sharing
  PARSERS src/sharing/importing/client.cpp src/sharing/handle.cpp)
cistern_add_fuzzer(nodes RUNS 20000 LONGEST_BYTES 4096 SEEDS seeds/nodes
  PARSERS providers/numa/lists.cpp)
cistern_add_fuzzer(capacity RUNS 10000 LONGEST_BYTES 9000 SEEDS seeds/capacity
  PARSERS src/platform/posix/capacity.cpp)
target_link_options(capacity_fuzzer PRIVATE LINKER:--wrap=open)

get_target_property(reader cistern_replay SOURCES)
list(TRANSFORM reader PREPEND src/replay/)
cistern_add_fuzzer(trace RUNS 5000 LONGEST_BYTES 2048 SEEDS seeds/trace ../replay/traces
  PARSERS ${reader})
target_include_directories(trace_fuzzer SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/replay/json)
