// From a file's bytes to plain text.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace cistern::replay {

// Hears how far a task has come; total_bytes is 0 for a pipe. It may be empty.
using ReadProgress = std::function<void(const char *task, size_t done_bytes, size_t total_bytes)>;

bool is_pickle(std::string_view bytes);

// The name that messages use for a path; "-" is standard input.
std::string display_name(const std::string &path);

// The whole file. One that cannot be read, is longer than limit_bytes or has too long a line is
// BadInput as soon as that shows.
std::string read_bytes(const std::string &path, size_t limit_bytes,
                       const ReadProgress &on_progress = {});

// Drops UTF-8's byte-order mark and ends every line with '\n'. Nothing is decoded: a recorded label
// may hold any bytes, and the rest of a trace is ASCII. A NUL byte, as UTF-16 has, is BadInput.
std::string plain_text(std::string text, const std::string &name);

}  // namespace cistern::replay
