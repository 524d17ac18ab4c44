set(USES "")
set(typed_sources "")

# Appends a module to source. It has a procedure for each kind of each bound, since gfortran passes an
# argument such as axes%cells wrongly to a class(*).
macro(cistern_add_module template procedure_template)
  set(FOR_EACH_KIND "")
  file(READ ${procedure_template} text)
  foreach(UPPER 32 64)
    foreach(LOWER 32 64)
      set(OPTIONAL "")
      if(UPPER EQUAL LOWER)
        set(OPTIONAL ", optional")
      endif()
      string(CONFIGURE "${text}" filled @ONLY)
      string(APPEND FOR_EACH_KIND "${filled}")
    endforeach()
  endforeach()
  file(READ ${template} text)
  string(CONFIGURE "${text}" filled @ONLY)
  string(APPEND source "${filled}")
endmacro()

# Fortran has no templates, and not every compiler has assumed rank. So this writes one file, with a
# module for the type and one for each of its ranks.
function(cistern_instantiate TYPE FAMILY ELEMENT)
  set(source "")
  cistern_add_module(of_type.f90.in allocate_array.f90.in)
  string(APPEND USES "    use cistern_of_${TYPE}\n")
  set(comma "")
  set(COLONS "")
  set(SUBSCRIPTS "")
  set(BOUNDS "")
  foreach(RANK RANGE 1 7)
    string(APPEND COLONS "${comma}:")
    string(APPEND SUBSCRIPTS "${comma}at(${RANK})")
    string(APPEND BOUNDS "${comma}l(${RANK}):u(${RANK})")
    set(comma ", ")
    cistern_add_module(of_rank.f90.in allocate_pointer.f90.in)
    string(APPEND USES "    use cistern_of_${TYPE}_${RANK}\n")
  endforeach()
  file(CONFIGURE OUTPUT of_${TYPE}.f90 CONTENT "${source}" @ONLY)
  set(USES "${USES}" PARENT_SCOPE)
  set(typed_sources ${typed_sources} ${CMAKE_CURRENT_BINARY_DIR}/of_${TYPE}.f90 PARENT_SCOPE)
endfunction()

cistern_instantiate(logical logical "logical")
cistern_instantiate(bool logical "logical(c_bool)")
foreach(bits 8 16 32 64)
  cistern_instantiate(int${bits} integer "integer(int${bits})")
endforeach()
foreach(bits 32 64)
  cistern_instantiate(real${bits} real "real(real${bits})")
  cistern_instantiate(complex${bits} complex "complex(real${bits})")
endforeach()

set(source "")
cistern_add_module(bounds.f90.in is_bounded.f90.in)
file(CONFIGURE OUTPUT bounds.f90 CONTENT "${source}" @ONLY)

set(source "")
set(FAMILY other)
set(ELEMENT "class(*)")
cistern_add_module(of_derived.f90.in allocate_array.f90.in)
file(CONFIGURE OUTPUT of_derived.f90 CONTENT "${source}" @ONLY)

configure_file(cistern.f90.in cistern.f90 @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  bounds.f90.in is_bounded.f90.in of_type.f90.in of_rank.f90.in of_derived.f90.in
  allocate_array.f90.in allocate_pointer.f90.in)

# Static, since a module serves only the compiler that made it.
add_library(cistern_fortran STATIC arrays.f90 c_api.f90 migration.f90 pointers.f90 pools.f90
  sections.f90 ${typed_sources} ${CMAKE_CURRENT_BINARY_DIR}/bounds.f90
  ${CMAKE_CURRENT_BINARY_DIR}/of_derived.f90 ${CMAKE_CURRENT_BINARY_DIR}/cistern.f90)
add_library(cistern::fortran ALIAS cistern_fortran)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set_target_properties(cistern_fortran PROPERTIES
  EXPORT_NAME fortran POSITION_INDEPENDENT_CODE ON Fortran_MODULE_DIRECTORY ${modules}
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
cistern_warn_in_fortran(cistern_fortran)
# Threads share it, which -fcheck=all would otherwise take for recursion.
target_compile_options(cistern_fortran PRIVATE $<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-frecursive>)
target_include_directories(cistern_fortran PUBLIC $<BUILD_INTERFACE:${modules}>)
target_link_libraries(cistern_fortran PUBLIC cistern::cistern)
