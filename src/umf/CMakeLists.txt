# An archive alone, so that it takes UMF and Cistern from the runtime that links it.
add_library(cistern_umf STATIC pool.cpp)
add_library(cistern::umf ALIAS cistern_umf)
cistern_configure_target(cistern_umf)
set_target_properties(cistern_umf PROPERTIES EXPORT_NAME umf)
target_link_libraries(cistern_umf PUBLIC cistern::headers)
foreach(library ${cistern_cxx_runtime})
  target_link_libraries(cistern_umf INTERFACE $<$<NOT:$<LINK_LANGUAGE:CXX>>:${library}>)
endforeach()
