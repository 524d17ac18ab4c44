cistern_add_part(transfer
  SOURCES advised_blocks.cpp host_registration.cpp operand.cpp
  EXPORTING classify.cpp managed.cpp registered_blocks.cpp transfer.cpp)
