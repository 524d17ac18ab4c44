cistern_add_test_program(sharing_peer peer_main.cpp)
target_link_libraries(sharing_peer PRIVATE cistern::cistern cistern_test_gpu)
target_precompile_headers(sharing_peer REUSE_FROM precompiled_gtest)

cistern_add_test(sharing_test LIBRARIES cistern::cistern cistern_test_gpu SOURCES
  driver_test.cpp ipc_test.cpp lifetime_test.cpp region_test.cpp ../conformance/fixture.cpp)

# It speaks the protocol itself, and so needs the library's insides.
cistern_add_test(transport_test LIBRARIES cistern::cistern_static SOURCES
  handle_test.cpp open_blocks_test.cpp protocol_test.cpp transport_test.cpp)
add_dependencies(sharing_test sharing_peer)
add_dependencies(transport_test sharing_peer)
