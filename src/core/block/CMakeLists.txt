cistern_add_part(block
  SOURCES call_sites.cpp imported.cpp labels.cpp live_blocks.cpp stacks.cpp usage_report.cpp
  EXPORTING handle_api.cpp lookup.cpp region_api.cpp)
