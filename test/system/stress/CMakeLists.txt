if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

# libcistern, with its allocations counted and made to fail.
cistern_add_objects(stress_host_memory host_memory.cpp)
target_link_libraries(stress_host_memory INTERFACE cistern::cistern_static)
foreach(symbol mmap mprotect munmap _Znwm _ZdlPv _ZdlPvm _ZN7cistern4core17bookkeeping_allocEm
    _ZN7cistern4core16bookkeeping_freeEPvm)
  target_link_options(stress_host_memory INTERFACE LINKER:--wrap=${symbol})
endforeach()
# The linker wraps only calls from one object to another.
cistern_compile_alone(cistern_part_base ${PROJECT_SOURCE_DIR}/src/core/base/bookkeeping.cpp)

cistern_add_test(host_memory_test SOURCES host_memory_test.cpp
  LIBRARIES stress_host_memory cistern_test_gpu)

# Every function that the public headers declare, so that one which the program leaves out fails it.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/cistern/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(declared "")
foreach(header ${headers})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nCISTERN_API[^(]*" declarations "${text}")
  foreach(declaration ${declarations})
    string(REGEX MATCH "[a-z0-9_]+$" function "${declaration}")
    string(APPEND declared "\"${function}\",\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT declared_functions.inc CONTENT "${declared}")

add_executable(stress
  array_steps.cpp audit.cpp block_steps.cpp call.cpp callback_steps.cpp main.cpp
  migration_steps.cpp pool_steps.cpp sharing_steps.cpp stream_steps.cpp worker.cpp world.cpp)
cistern_compile_alone(stress stream_steps.cpp)
cistern_configure_target(stress)
target_compile_options(stress PRIVATE -O0)
target_include_directories(stress PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(stress PRIVATE stress_host_memory cistern_test_gpu)
foreach(plugin cistern_jemalloc cistern_numa)
  if(TARGET ${plugin})
    add_dependencies(stress ${plugin})
  endif()
endforeach()

if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_test(NAME stress COMMAND stress --steps 16000)
else()
  add_test(NAME stress COMMAND stress)
  add_test(NAME stress_top_addresses COMMAND stress --seed 2 --steps 16000)
endif()
set_tests_properties(stress PROPERTIES TIMEOUT 600)
