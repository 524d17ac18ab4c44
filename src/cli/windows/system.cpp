#include "src/cli/system.hpp"

#include <fcntl.h>
#include <io.h>

#include <cstdio>

namespace cistern::cli {

void make_standard_input_binary() {
    _setmode(_fileno(stdin), _O_BINARY);
}

bool is_standard_error_a_terminal() {
    return _isatty(_fileno(stderr)) != 0;
}

std::optional<int> write_to_named_descriptor(const std::string &, std::string_view) {
    return std::nullopt;
}

void turn_off_huge_pages() {}

}  // namespace cistern::cli
