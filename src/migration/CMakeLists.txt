cistern_add_part(migration
  SOURCES backup.cpp blocks.cpp copy_workers.cpp mover.cpp operation.cpp images/checkpoint_file.cpp
    images/checksum.cpp images/host_image.cpp images/stored_image.cpp
  EXPORTING checkpoint.cpp migrate.cpp relocation.cpp suspension.cpp)
