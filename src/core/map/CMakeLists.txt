cistern_add_part(map SOURCES address_map.cpp)
