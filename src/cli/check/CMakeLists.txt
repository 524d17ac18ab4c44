# The conformance checks, which the command and the tests both run. It is not installed.
cistern_add_objects(cistern_checks
  blocks.cpp isolation.cpp pool.cpp provider.cpp release.cpp sharing.cpp stream_order.cpp
  subject.cpp threads.cpp transfers.cpp trial.cpp verdict.cpp
  ${cistern_system}/child.cpp ${cistern_system}/host.cpp)
cistern_share_precompiled_headers(cistern_checks)
target_link_libraries(cistern_checks PUBLIC cistern::cistern INTERFACE -pthread)
