# It has a core and a C++ runtime of its own, so that it loads quickly and shares nothing with a
# program that uses Cistern too.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h CISTERN_HAVE_GLIBC)
if(NOT CISTERN_HAVE_GLIBC OR CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  return()
endif()

add_library(cistern_malloc SHARED family.cpp large.cpp start.cpp)
cistern_configure_target(cistern_malloc)
set_target_properties(cistern_malloc PROPERTIES DEBUG_POSTFIX "")
set(script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_property(TARGET cistern_malloc PROPERTY LINK_DEPENDS ${script})
target_compile_options(cistern_malloc PRIVATE -fno-builtin)
target_link_libraries(cistern_malloc PRIVATE cistern::cistern_static)
target_link_options(cistern_malloc PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${script} LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic-functions
  LINKER:--gc-sections)
install(TARGETS cistern_malloc)
