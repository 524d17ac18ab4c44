cistern_add_part(base SOURCES bookkeeping.cpp threads.cpp EXPORTING error.cpp log.cpp)
