set(for_system capacity.cpp file.cpp identity.cpp journal.cpp library.cpp memory.cpp process.cpp
  stack.cpp)
if(WIN32)
  list(APPEND for_system win32.cpp)
else()
  list(APPEND for_system shared_memory.cpp socket.cpp)
endif()
list(TRANSFORM for_system PREPEND ${cistern_system}/)
cistern_add_part(platform SOURCES checker.cpp ${for_system})
