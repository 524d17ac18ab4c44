cistern_add_part(arena SOURCES arena.cpp)
