# What Libraries.cmake does differently on Linux.
set(cistern_system_libraries ${CMAKE_DL_LIBS})

# The standard library's headers mark all their templates visible, in this spelling. A module that
# links a static library would export those that it holds, and call another module's in their place.
function(cistern_configure_for_system target)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-D__visibility__(kind)=>")
endfunction()

# Its sources, which follow, are compiled again, since only this copy exports its functions.
function(cistern_add_shared_library name version_script)
  add_library(${name} SHARED ${ARGN})
  target_compile_definitions(${name} PRIVATE CISTERN_BUILDING_SHARED)
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${version_script} LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_property(TARGET ${name} PROPERTY LINK_DEPENDS ${version_script})
endfunction()
