#include "src/cli/report/output.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "src/cli/errors.hpp"
#include "src/cli/system.hpp"
#include "src/replay/header.hpp"
#include "src/replay/text.hpp"
#include "src/replay/umpire.hpp"
#include "src/support/immovable.hpp"

namespace cistern::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const std::string &name, const std::string &cause) {
    throw Failure(name + ": cannot write: " + cause);
}

void write_to(const fs::path &path, const std::string &text, const std::string &name) {
    std::ofstream file{path, std::ios::binary};
    if (file.write(text.data(), static_cast<std::streamsize>(text.size()))) file.close();
    if (!file) refuse(name, std::strerror(errno));
}

// A file beside the target, which is gone in the end whether or not it took the target's place.
struct Draft : private support::Immovable {
    explicit Draft(const fs::path &target)
        : path(target.parent_path() / (".cistern-" + std::to_string(std::random_device{}()))) {}
    ~Draft() {
        std::error_code absent;
        fs::remove(path, absent);
    }

    fs::path path;
};

}  // namespace

bool holds_a_trace(const std::string &path) {
    std::error_code absent;
    if (!fs::is_regular_file(path, absent)) return false;
    std::string start(size_t{1} << 16, '\0');
    std::ifstream file{path, std::ios::binary};
    file.read(start.data(), static_cast<std::streamsize>(start.size()));
    start.resize(static_cast<size_t>(file.gcount()));
    // The labels in an earlier page may spell a header.
    if (start.starts_with("<!doctype html>")) return false;
    if (start.starts_with("# cistern trace ")) return true;  // of any version
    if (replay::is_pickle(start) || replay::is_umpire_log(start)) return true;
    // With only its ASCII left, a trace that the reader would refuse as UTF-16 is safe too.
    std::erase_if(start, [](unsigned char byte) { return byte == 0 || byte > 0x7f; });
    try {
        replay::find_header(replay::plain_text(std::move(start), path), path);
        return true;
    } catch (const BadInput &) {
        return false;
    }
}

bool write_whole(const std::string &path, const std::string &text) {
    if (path == "-") {
        std::fwrite(text.data(), 1, text.size(), stdout);
        return false;
    }
    if (const std::optional<int> failure = write_to_named_descriptor(path, text)) {
        if (*failure != 0) refuse(path, std::strerror(*failure));
        return false;
    }
    std::error_code error;
    const fs::file_status old = fs::status(path, error);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
        write_to(path, text, path);
        return false;
    }
    const fs::path target = fs::weakly_canonical(path, error);
    if (error) refuse(path, error.message());
    const Draft draft{target};
    write_to(draft.path, text, path);
    if (fs::exists(old)) fs::permissions(draft.path, old.permissions(), error);
    fs::rename(draft.path, target, error);
    if (error) refuse(path, error.message());
    return true;
}

}  // namespace cistern::cli
