cistern_add_objects(cistern_jemalloc_objects arenas.cpp library.cpp pool.cpp segments.cpp)
cistern_add_plugin(jemalloc plugin.cpp $<TARGET_OBJECTS:cistern_jemalloc_objects>)
