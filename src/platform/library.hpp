// Shared libraries and the folders that hold them.
#pragma once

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

// The absolute folder of the library or program that holds this code; empty if unknown.
std::string own_folder();

// Keeps the module that holds this code loaded, so that the hooks it installs stay callable.
void pin_own_module();

}  // namespace cistern::platform
