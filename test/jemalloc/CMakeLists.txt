# The conformance suite and the pool's own tests, on each kind of jemalloc that is here.
find_library(CISTERN_JEMALLOC_LIBRARY jemalloc DOC "A jemalloc that a test links into its program")
find_library(CISTERN_JEMALLOC_LOCAL_LIBRARY NAMES libjemalloclocal.so.2
  DOC "A prefixed jemalloc that a test has the pool open")
find_path(CISTERN_JEMALLOC_INCLUDE_DIR jemalloc/jemalloc.h)

set(libraries cistern_checks cistern_test_gpu ${CMAKE_DL_LIBS})
# At a fork, jemalloc holds more than the 64 locks that the sanitizer can follow.
set(environment "TSAN_OPTIONS=$ENV{TSAN_OPTIONS}:detect_deadlocks=0")
if(CISTERN_JEMALLOC_LOCAL_LIBRARY)
  get_filename_component(folder ${CISTERN_JEMALLOC_LOCAL_LIBRARY} DIRECTORY)
  # Its folder may hold another C++ runtime too.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/local)
  file(CREATE_LINK ${folder}/libjemalloclocal.so.2
    ${CMAKE_CURRENT_BINARY_DIR}/local/libjemalloclocal.so.2 SYMBOLIC)
  list(APPEND environment
    CISTERN_TEST_HAS_JEMALLOC=opened GLIBC_TUNABLES= LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/local)
endif()
cistern_add_test(jemalloc_opened_test FILTER Jemalloc* ENVIRONMENT ${environment}
  LIBRARIES ${libraries} SOURCES pool_test.cpp $<FILTER:$<TARGET_OBJECTS:conformance_test>,EXCLUDE,pch>)
add_dependencies(jemalloc_opened_test conformance_test cistern_jemalloc)

# It becomes the program's malloc, which a sanitizer must be.
if(CISTERN_JEMALLOC_LIBRARY AND CISTERN_JEMALLOC_INCLUDE_DIR AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  cistern_add_test(jemalloc_linked_test FILTER Jemalloc* ENVIRONMENT CISTERN_TEST_HAS_JEMALLOC=linked
    LIBRARIES ${libraries} ${CISTERN_JEMALLOC_LIBRARY}
    SOURCES linked_test.cpp $<FILTER:$<TARGET_OBJECTS:conformance_test>,EXCLUDE,pch>
      $<FILTER:$<TARGET_OBJECTS:jemalloc_opened_test>,INCLUDE,jemalloc_opened_test.dir/pool_test>)
  # The filter above goes by the object's name.
  cistern_compile_alone(jemalloc_opened_test pool_test.cpp)
  target_include_directories(jemalloc_linked_test SYSTEM PRIVATE ${CISTERN_JEMALLOC_INCLUDE_DIR})
  add_dependencies(jemalloc_linked_test jemalloc_opened_test)
endif()
