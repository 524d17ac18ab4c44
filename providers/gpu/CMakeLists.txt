# What all vendors share is compiled into each one's library, so that a plugin is a single file.
set(shared_sources
  library.cpp ops.cpp process.cpp provider.cpp report.cpp streams.cpp virtual_memory.cpp)

cistern_add_library(cistern_cuda ALIAS cuda VERSION_SCRIPT cuda/exports.map
  SOURCES ${shared_sources} cuda/driver.cpp)
# A plugin is found by its plain file name, and carries its ABI's version inside.
set_property(TARGET cistern_cuda PROPERTY VERSION)
set_property(TARGET cistern_cuda PROPERTY SOVERSION)
