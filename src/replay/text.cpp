#include "src/replay/text.hpp"

#include <cistern/plugin/kit.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string_view>

#include "src/replay/errors.hpp"
#include "src/support/trace_limits.hpp"

namespace cistern::replay {
namespace {

struct FileCloser {
    void operator()(std::FILE *file) const noexcept {
        if (file != stdin) std::fclose(file);
    }
};

void refuse_binary_formats(std::string_view bytes, const std::string &name) {
    if (is_pickle(bytes)) {
        throw BadInput(name +
                       ": this is a pickle, such as PyTorch's memory snapshot. The cistern command "
                       "of the Python package reads those: run \"pip install .\" in Cistern's "
                       "repository, and then \"python -m cistern\" with these arguments");
    }
    if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
        throw BadInput(name + ": this is a workbook or a zip archive; save the trace as CSV");
    }
    if (bytes.starts_with("\x1f\x8b") || bytes.starts_with("\x28\xb5\x2f\xfd") ||
        bytes.starts_with("\xfd\x37zXZ")) {
        throw BadInput(name + ": this file is compressed; unpack it, or pipe it in as \"-\"");
    }
}

// A run of CRs before an LF is one line end: Windows doubles the CR of text that had one.
void unify_line_ends(std::string &text) {
    size_t kept = std::min(text.find('\r'), text.size());
    for (size_t index = kept; index < text.size();) {
        const size_t after = std::min(text.find_first_not_of('\r', index), text.size());
        if (after == index) {
            text[kept++] = text[index++];
            continue;
        }
        for (; index < after; ++index) {
            if (text[after] != '\n') text[kept++] = '\n';
        }
    }
    text.resize(kept);
}

size_t line_at(std::string_view text, size_t offset) {
    return 1 + static_cast<size_t>(std::count(text.begin(), text.begin() + offset, '\n'));
}

// Checks the lines from start on, and returns where the next check must start.
size_t check_line_lengths(std::string_view bytes, size_t start, const std::string &name) {
    while (bytes.size() - start > max_row_bytes) {
        const size_t last_end = bytes.substr(start, max_row_bytes + 1).find_last_of("\r\n");
        if (last_end == std::string_view::npos) {
            throw BadInput(at_line(name, line_at(bytes, start), row_too_long));
        }
        start += last_end + 1;
    }
    return start;
}

// 0 for a pipe.
size_t known_size(const std::string &path) {
    std::error_code error;
    const uintmax_t size = std::filesystem::file_size(path == "-" ? "/dev/stdin" : path, error);
    return error ? 0 : size;
}

[[noreturn]] void refuse_size(const std::string &name, size_t limit_bytes) {
    throw BadInput(name + ": a trace may be at most " + kit::SizeText{limit_bytes}.c_str() +
                   "; use its first lines, as in \"head -n 1000000 TRACE | cistern replay -\"");
}

}  // namespace

bool is_pickle(std::string_view bytes) {
    return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

std::string display_name(const std::string &path) {
    return path == "-" ? "<stdin>" : path;
}

std::string read_bytes(const std::string &path, size_t limit_bytes,
                       const ReadProgress &on_progress) {
    const std::string name = display_name(path);
    const std::unique_ptr<std::FILE, FileCloser> file{path == "-" ? stdin
                                                                  : std::fopen(path.c_str(), "rb")};
    if (!file) throw BadInput(name + ": cannot open: " + std::strerror(errno));
    const size_t total_bytes = known_size(path);
    if (total_bytes > limit_bytes) refuse_size(name, limit_bytes);
    std::string bytes;
    bytes.reserve(total_bytes);
    size_t line_start = 0;
    std::array<char, 65536> chunk{};
    while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
        const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
        if (count > limit_bytes - bytes.size()) refuse_size(name, limit_bytes);
        bytes.append(chunk.data(), count);
        refuse_binary_formats(bytes, name);
        line_start = check_line_lengths(bytes, line_start, name);
        if (on_progress) on_progress("reading", bytes.size(), total_bytes);
    }
    if (std::ferror(file.get()) != 0) {
        throw BadInput(name + ": cannot read: " + std::strerror(errno));
    }
    return bytes;
}

std::string plain_text(std::string text, const std::string &name) {
    if (text.size() > max_trace_bytes) refuse_size(name, max_trace_bytes);
    refuse_binary_formats(text, name);
    check_line_lengths(text, 0, name);
    if (text.ends_with('\x1a')) text.pop_back();  // DOS's end-of-file mark
    unify_line_ends(text);
    if (const size_t zero = text.find('\0'); zero != std::string::npos) {
        throw BadInput(at_line(name, line_at(text, zero),
                               "found a NUL byte: the file is UTF-16 or UTF-32, or is damaged; "
                               "save the trace as CSV in UTF-8"));
    }
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    return text;
}

}  // namespace cistern::replay
