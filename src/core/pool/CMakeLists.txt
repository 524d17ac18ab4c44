cistern_add_part(pool SOURCES exclusive_access.cpp layer.cpp mappings.cpp pool.cpp regions.cpp)
