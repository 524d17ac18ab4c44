cistern_add_part(stacked SOURCES fallback.cpp)
