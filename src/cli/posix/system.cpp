#include "src/cli/system.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>

namespace cistern::cli {
namespace {

// Negative if it names none.
int descriptor_named(std::filesystem::path path) {
    constexpr int max_links = 40;
    std::error_code error;
    for (int links = 0; links < max_links; ++links) {
        if (std::filesystem::equivalent(path.parent_path(), "/dev/fd", error)) {
            const std::string name = path.filename();
            const char *end = name.data() + name.size();
            int descriptor = -1;
            return std::from_chars(name.data(), end, descriptor).ptr == end ? descriptor : -1;
        }
        path = path.parent_path() / std::filesystem::read_symlink(path, error);
        if (error) break;
    }
    return -1;
}

}  // namespace

void make_standard_input_binary() {}

bool is_standard_error_a_terminal() {
    return isatty(STDERR_FILENO) != 0;
}

std::optional<int> write_to_named_descriptor(const std::string &path, std::string_view text) {
    const int descriptor = descriptor_named(path);
    if (descriptor < 0) return std::nullopt;
    while (!text.empty()) {
        const ssize_t written = write(descriptor, text.data(), text.size());
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) text.remove_prefix(static_cast<size_t>(written));
    }
    return 0;
}

void turn_off_huge_pages() {
    prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
}

}  // namespace cistern::cli
