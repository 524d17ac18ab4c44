cistern_add_part(arrays SOURCES array_blocks.cpp EXPORTING contents.cpp lifetime.cpp)
