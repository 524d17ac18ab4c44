# It stands before glibc's dlsym, as the sanitizers do, and passes calls on by two processors' rules.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ features.h CISTERN_HAVE_GLIBC)
if(NOT CISTERN_HAVE_GLIBC OR CMAKE_CXX_FLAGS MATCHES -fsanitize=
    OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  return()
endif()

cistern_add_objects(cistern_run_common common/channel.cpp common/keys.cpp)
add_library(cistern_run SHARED preload/preload.cpp)
add_library(cistern_run_hooks MODULE
  hooks/blocks.cpp hooks/cuda.cpp hooks/cuda_pointers.cpp hooks/dispatch.cpp hooks/hip.cpp
  hooks/level_zero.cpp hooks/level_zero_queues.cpp hooks/neighbours.cpp hooks/server.cpp
  hooks/suspension.cpp hooks/umf.cpp hooks/umf_waits.cpp hooks/unpooled.cpp)
foreach(target cistern_run cistern_run_hooks)
  cistern_configure_target(${target})
  # With an underscore, they would be taken for plugins.
  string(REPLACE _ - name ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} DEBUG_POSTFIX "")
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions LINKER:--as-needed)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} -pthread)
endforeach()

# Its dlsym needs a tail call, in any kind of build.
target_compile_options(cistern_run PRIVATE -O2 -foptimize-sibling-calls -fno-exceptions)
target_compile_definitions(cistern_run PRIVATE CISTERN_RUN_HOOKS="libcistern-run-hooks.so")

target_link_libraries(cistern_run_hooks PRIVATE cistern_run cistern_run_common cistern_umf cistern::cistern)
set_target_properties(cistern_run_hooks PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
target_compile_options(cistern_run_hooks PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
install(TARGETS cistern_run cistern_run_hooks LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
