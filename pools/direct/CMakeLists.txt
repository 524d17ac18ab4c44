cistern_add_part(direct SOURCES direct.cpp)
