// From a file's bytes to plain text.
#pragma once

#include <cstddef>
#include <string>

namespace cistern::cli {

// The name that messages use for a path; "-" is standard input.
std::string display_name(const std::string &path);

// The whole file. One that cannot be read, or is longer than limit_bytes, is BadInput.
std::string read_bytes(const std::string &path, size_t limit_bytes);

// Turns UTF-16 and UTF-32 into UTF-8, drops the byte-order mark and ends every line with '\n'.
// Other encodings pass through: all that a trace needs of them is ASCII.
std::string decode_text(std::string bytes, const std::string &name);

}  // namespace cistern::cli
