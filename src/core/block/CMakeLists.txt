cistern_add_part(block
  SOURCES imported.cpp labels.cpp live_blocks.cpp usage_report.cpp
  EXPORTING handle_api.cpp lookup.cpp region_api.cpp)
