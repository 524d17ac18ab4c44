include("${CMAKE_CURRENT_LIST_DIR}/cistern-targets.cmake")

# A component is a target's name, such as fortran for cistern::fortran.
foreach(_cistern_component IN LISTS cistern_FIND_COMPONENTS)
  if(TARGET cistern::${_cistern_component})
    set(cistern_${_cistern_component}_FOUND TRUE)
    continue()
  endif()
  set(cistern_${_cistern_component}_FOUND FALSE)
  if(cistern_FIND_REQUIRED_${_cistern_component})
    set(cistern_FOUND FALSE)
    string(APPEND cistern_NOT_FOUND_MESSAGE "This Cistern has no component \"${_cistern_component}\". "
      "The components are its targets' names, such as cuda, hip, level_zero and, if it was built, fortran.\n")
  endif()
endforeach()
unset(_cistern_component)
