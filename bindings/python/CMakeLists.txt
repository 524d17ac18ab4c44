# What goes into the wheel beside the Python files. A wheel holds no symbolic links.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(cistern_exports MODULE exports.c)
cistern_configure_target(cistern_exports)
set_target_properties(cistern_exports PROPERTIES OUTPUT_NAME _exports SUFFIX .abi3.so)

set(beside_core ${cistern_libraries})
list(REMOVE_ITEM beside_core cistern)
if(TARGET cistern_malloc)
  list(APPEND beside_core cistern_malloc)
endif()
add_custom_target(cistern_wheel DEPENDS cistern cistern_cli cistern_exports ${beside_core})

set_property(TARGET cistern_cli PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS cistern_exports DESTINATION cistern COMPONENT wheel)
install(TARGETS cistern_cli DESTINATION cistern/bin COMPONENT wheel)
install(TARGETS ${beside_core} DESTINATION cistern/lib COMPONENT wheel)
install(PROGRAMS $<TARGET_FILE:cistern> DESTINATION cistern/lib RENAME libcistern.so.0 COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include torch_layer DESTINATION cistern COMPONENT wheel)
