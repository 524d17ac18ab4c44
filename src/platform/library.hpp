// Shared libraries and the folders that hold them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::platform {

// The file name of a library: "libNAME.so".
std::string library_file(const std::string &name);

// The NAME of each library in a folder.
std::vector<std::string> libraries_in(const std::string &folder);

bool file_exists(const std::string &path);

// Loads the library for good and finds a symbol in it. Null, with error set, if either fails.
void *load_symbol(const std::string &path, const std::string &symbol, std::string &error);

// How many libraries the process has loaded so far, those that it has closed since included.
uint64_t count_loads();

// Whether a loaded library's file name starts with this.
bool has_library(std::string_view start);

// Whether the program, or a library that it has made global, defines the symbol.
bool has_symbol(const char *symbol);

// The absolute folder of the library or program that holds this code; empty if unknown.
std::string own_folder();

// Keeps the module that holds this code loaded, so that the hooks it installs stay callable.
void pin_own_module();

}  // namespace cistern::platform
