cistern_add_test(guest_test LIBRARIES cistern::cistern_static ${CMAKE_DL_LIBS}
  SOURCES exit_test.cpp fork_test.cpp loading_test.cpp)
add_dependencies(guest_test cistern_cuda)

# Two client libraries that share libcistern, and two with a private copy each.
set(core_shared cistern::cistern)
set(core_static cistern::cistern_static)
foreach(linkage shared static)
  foreach(twin a b)
    set(client client_${linkage}_${twin})
    add_library(${client} MODULE client.cpp)
    cistern_configure_target(${client})
    target_link_libraries(${client} PRIVATE ${core_${linkage}})
    set_target_properties(${client} PROPERTIES BUILD_RPATH_USE_ORIGIN ON
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/test)
    add_dependencies(guest_test ${client})
  endforeach()
endforeach()
