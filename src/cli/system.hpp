// The little that the command needs beyond standard C++.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cistern::cli {

void make_standard_input_binary();
bool is_standard_error_a_terminal();

// For a path such as /dev/stdout or /dev/fd/3, whose file would get another position if it were
// opened again. It gives 0 or an errno, and nothing for any other path.
std::optional<int> write_to_named_descriptor(const std::string &path, std::string_view text);

// Where the kernel gives them unasked. It lasts for the rest of the process.
void turn_off_huge_pages();

}  // namespace cistern::cli
