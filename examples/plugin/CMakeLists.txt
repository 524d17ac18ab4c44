# A project of its own, which needs only an installed Cistern. Copy the folder to start a plugin.
cmake_minimum_required(VERSION 3.22)
project(cistern_example_plugins LANGUAGES C)

find_package(cistern 0.1 REQUIRED)
find_package(Threads REQUIRED)

# The plugin NAME must be the file libcistern_NAME.so. It takes Cistern's headers and links none of
# its libraries.
foreach(name bump guarded quota)
  add_library(cistern_${name} MODULE ${name}.c)
  set_target_properties(cistern_${name} PROPERTIES
    C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden)
  target_link_libraries(cistern_${name} PRIVATE cistern::headers Threads::Threads)
endforeach()
