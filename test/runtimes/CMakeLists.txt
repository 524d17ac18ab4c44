# The GPU tests on AMD's and Intel's real runtimes. scripts/test_runtimes fetches and runs them.
add_custom_target(runtime_tests)
add_dependencies(runtime_tests cistern_cli)
set(kernel_headers ${PROJECT_BINARY_DIR}/runtimes/headers)

# A library that is preloaded in a kernel driver's place.
function(cistern_add_stand_in name)
  if(NOT EXISTS ${kernel_headers}/fetched)
    return()
  endif()
  add_library(${name} MODULE ${ARGN})
  cistern_configure_test_part(${name})
  cistern_put_library_in(${name} runtimes)
  target_include_directories(${name} SYSTEM PRIVATE ${kernel_headers} ${kernel_headers}/libdrm)
  target_compile_options(${name} PRIVATE -U_FORTIFY_SOURCE)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS} -pthread)
  add_dependencies(runtime_tests ${name})
endfunction()

function(cistern_add_run_on runtime name)
  add_test(NAME ${runtime}.${name}
    COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run_on ${PROJECT_BINARY_DIR} ${runtime} ${ARGN})
  set_tests_properties(${runtime}.${name} PROPERTIES LABELS runtimes SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# A program of someone else's kind, alone and under cistern run. It is a target, or a command.
function(cistern_add_unchanged runtime name program)
  if(NOT TARGET cistern_run)
    return()
  elseif(TARGET ${program})
    add_dependencies(runtime_tests ${program})
    set(program $<TARGET_FILE:${program}>)
  elseif(NOT EXISTS ${program})
    return()
  endif()
  add_test(NAME ${runtime}.${name}
    COMMAND ${PROJECT_SOURCE_DIR}/test/run/traced.sh ${PROJECT_BINARY_DIR} ${runtime} ${program} ${ARGN})
  set_tests_properties(${runtime}.${name} PROPERTIES LABELS runtimes SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

# Cases that a limit of the vendor's or the stand-in's keeps from passing. They show as one skipped
# test, which gives the reason. It must come before cistern_test_runtime, and with a suite's name
# it takes that suite's place.
function(cistern_leave_out runtime name reason)
  set_property(GLOBAL APPEND PROPERTY left_out_on_${runtime} ${ARGN})
  add_test(NAME ${runtime}.${name} COMMAND ${CMAKE_COMMAND} -E echo "Left out: ${ARGN}: ${reason}")
  set_tests_properties(${runtime}.${name} PROPERTIES LABELS runtimes SKIP_REGULAR_EXPRESSION "Left out")
endfunction()

# The trace is the start of a PyTorch job on an H100, which trains a four-layer GPT-2.
# A runtime takes long to start, so all of a program's cases for its backend run in one process.
function(cistern_test_runtime runtime provider backend)
  get_property(left_out GLOBAL PROPERTY left_out_on_${runtime})
  list(JOIN left_out : left_out)
  foreach(suite conformance sharing migration capture footprint every_vendor)
    if(TEST ${runtime}.${suite})
      continue()
    endif()
    cistern_add_run_on(${runtime} ${suite} ${suite}_test --gtest_brief=1 --gtest_filter=*${backend}*-${left_out})
    add_dependencies(runtime_tests ${suite}_test)
  endforeach()
  foreach(pool default shareable)
    string(REPLACE ,default "" spec ${provider}:0,${pool})
    cistern_add_run_on(${runtime} check_${pool} cistern check ${spec})
    cistern_add_run_on(${runtime} replay_${pool} cistern
      replay ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/small_text_train.csv --verify --pool ${spec})
  endforeach()
endfunction()

add_subdirectory(amd)
add_subdirectory(intel)
add_subdirectory(sycl)
