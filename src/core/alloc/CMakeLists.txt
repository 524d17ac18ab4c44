cistern_add_part(alloc
  SOURCES alloc.cpp brackets.cpp recorded_streams.cpp
  EXPORTING capture_api.cpp partition_api.cpp pressure.cpp stream_api.cpp)
