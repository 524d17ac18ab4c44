cistern_add_part(debug
  SOURCES exit.cpp guard.cpp ledger.cpp marks.cpp
  EXPORTING describe.cpp start.cpp)
