if(WIN32)
  cistern_add_part(sharing EXPORTING windows/ipc.cpp)
  return()
endif()

cistern_add_part(sharing
  SOURCES generations.cpp handle.cpp seat.cpp wire.cpp exporting/exporter.cpp exporting/exports.cpp
    exporting/importers.cpp exporting/server.cpp importing/client.cpp importing/imports.cpp
    importing/imports_close.cpp importing/imports_fork.cpp importing/mapping.cpp importing/peers.cpp
  EXPORTING ipc.cpp)
cistern_compile_alone(cistern_part_sharing handle.cpp)
