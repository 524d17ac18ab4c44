# What goes into the wheel beside the Python files. A wheel holds no symbolic links.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/buffer.cpp native/libraries.cpp native/module.cpp native/pool.cpp)
cistern_configure_target(_native)
target_link_libraries(_native PRIVATE cistern::cistern ${CMAKE_DL_LIBS})
set_property(TARGET _native PROPERTY INSTALL_RPATH "$ORIGIN/lib")

set(beside_core ${cistern_libraries})
list(REMOVE_ITEM beside_core cistern)
foreach(target cistern_malloc cistern_names cistern_run cistern_run_hooks)
  if(TARGET ${target})
    list(APPEND beside_core ${target})
  endif()
endforeach()
add_custom_target(cistern_wheel DEPENDS cistern cistern_cli _native ${beside_core})

set_property(TARGET cistern_cli PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS _native DESTINATION cistern COMPONENT wheel)
install(TARGETS cistern_cli DESTINATION cistern/bin COMPONENT wheel)
install(TARGETS ${beside_core} DESTINATION cistern/lib COMPONENT wheel)
install(PROGRAMS $<TARGET_FILE:cistern> DESTINATION cistern/lib RENAME libcistern.so.0 COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include torch_layer DESTINATION cistern COMPONENT wheel)
