cistern_add_part(arrays SOURCES array_blocks.cpp directory.cpp holds.cpp
  EXPORTING contents.cpp lifetime.cpp)
