# libcistern: the core, with the providers and pools that need no other library.
cistern_add_part(library
  SOURCES assembly.cpp runtime.cpp services.cpp
  EXPORTING entry_points.cpp realloc.cpp)

get_property(sources GLOBAL PROPERTY CISTERN_PART_SOURCES)
cistern_add_library(cistern ALIAS cistern VERSION_SCRIPT libcistern.map SOURCES ${sources})
target_compile_definitions(cistern_static INTERFACE $<$<COMPILE_LANGUAGE:CXX>:CISTERN_STATIC>)
cistern_compile_alone(cistern ../migration/checkpoint.cpp entry_points.cpp)

if(NOT CMAKE_UNITY_BUILD)
  cistern_share_precompiled_headers(cistern_static)
  target_precompile_headers(cistern PRIVATE ${cistern_standard_headers})
endif()
