cistern_add_part(open
  SOURCES backing.cpp device_binding.cpp
  EXPORTING open_pools.cpp pool_api.cpp pool_open.cpp)
