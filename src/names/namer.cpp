#include "src/names/namer.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <initializer_list>

namespace cistern::names {
namespace {

using Words = std::initializer_list<std::string_view>;

template <typename Number>
Number number_in(std::string_view text, int base) {
    Number value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value, base);
    return value;
}

std::string decoded(std::string_view text) {
    std::string plain;
    for (size_t at = 0; at < text.size(); ++at) {
        const bool is_escape = text[at] == '%' && at + 2 < text.size();
        plain += is_escape ? static_cast<char>(number_in<unsigned char>(text.substr(at + 1, 2), 16))
                           : text[at];
        if (is_escape) at += 2;
    }
    return plain;
}

// The text up to the mark, which it takes off the front.
std::string_view take_until(std::string_view &text, std::string_view mark) {
    const std::string_view part = text.substr(0, text.find(mark));
    text.remove_prefix(std::min(text.size(), part.size() + mark.size()));
    return part;
}

std::string base_name(const std::string &path) {
    return path.substr(path.rfind('/') + 1);
}

bool starts_with_any(std::string_view text, Words starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return text.starts_with(start); });
}

// What allocates on the program's behalf, or has started it.
bool is_library(const Frame &frame) {
    std::string_view symbol = frame.symbol;
    const bool is_mangled = symbol.starts_with("_Z");
    if (is_mangled)
        symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNKL"), symbol.size()));
    const auto is_in = [&](std::string_view folder) {
        return frame.file.find(folder) != std::string::npos;
    };
    const bool is_fortrans_main =
        frame.symbol == "main" &&
        starts_with_any(std::filesystem::path{frame.file}.extension().string(), {".f", ".F"});
    return starts_with_any(base_name(frame.module),
                           {"libcistern", "libcuda", "libamdhip", "libze_", "libur_", "libumf",
                            "libsycl", "libDPCTL", "libc10", "libstdc++", "libgfortran", "libc.so",
                            "libc-", "ld-linux"}) ||
           (is_mangled &&
            starts_with_any(symbol, {"7cistern", "St", "Sa", "9__gnu_cxx", "6thrust", "3cub",
                                     "4cuda", "4sycl", "6Kokkos", "3rmm", "10cudaMalloc"})) ||
           starts_with_any(symbol,
                           {"cistern_", "__cistern_", "_QMcistern", "cudaMalloc", "cudaHostAlloc",
                            "cudaFree", "__cudart", "libcudart", "__libc_"}) ||
           symbol == "_start" || is_in("include/cistern/") ||
           frame.file.starts_with("/usr/include/") || is_in("-packages/torch/") || is_fortrans_main;
}

}  // namespace

const std::vector<Frame> &Namer::frames_at(std::string_view word) {
    if (const auto found = known_.find(word); found != known_.end()) return found->second;
    std::vector<Frame> &frames = known_[std::string{word}];
    if (word.find('#') == std::string_view::npos) {
        const std::string function = decoded(take_until(word, "@"));
        const size_t colon = std::min(word.rfind(':'), word.size());
        return frames = {{function, "", decoded(word.substr(0, colon)),
                          number_in<int>(word.substr(std::min(colon + 1, word.size())), 10)}};
    }
    std::string_view build = word.substr(0, word.rfind("+0x"));
    word.remove_prefix(std::min(word.size(), build.size() + 3));
    const std::string key{build};
    const std::string path = decoded(take_until(build, "#"));
    const Module &module = modules_.try_emplace(key, path, std::string{build}).first->second;
    frames = module.frames_at(number_in<uint64_t>(word, 16));
    if (frames.empty())
        frames = {{base_name(path)
                       .append("+0x")
                       .append(word)
                       .append(" (")
                       .append(module.why_no_name())
                       .append(")")}};
    for (Frame &frame : frames) frame.module = path;
    return frames;
}

std::vector<Frame> Namer::frames_of(std::string_view stack) {
    std::vector<Frame> all;
    while (!stack.empty()) {
        const std::vector<Frame> &frames = frames_at(take_until(stack, " "));
        all.insert(all.end(), frames.begin(), frames.end());
    }
    return all;
}

std::string Namer::site_of(std::string_view stack) {
    std::vector<Frame> frames = frames_of(stack);
    const auto drop_unless_all = [&](auto is_dropped) {
        if (!std::ranges::all_of(frames, is_dropped)) std::erase_if(frames, is_dropped);
    };
    drop_unless_all(is_library);
    drop_unless_all([](const Frame &frame) { return frame.line == 0; });
    if (frames.empty()) return "";
    return text_of(frames[0], false) +
           (frames.size() == 1 ? "" : ", called from " + text_of(frames[1], false));
}

std::string text_of(const Frame &frame, bool has_folder) {
    constexpr size_t longest_name = 80;
    const std::string name = frame.function.size() > longest_name
                                 ? frame.function.substr(0, longest_name) + "..."
                                 : frame.function;
    if (frame.line != 0)
        return name + " (" + (has_folder ? frame.file : base_name(frame.file)) + ":" +
               std::to_string(frame.line) + ")";
    return frame.symbol.empty()
               ? name
               : name + " (" + base_name(frame.module) + (has_folder ? ")" : ", built without -g)");
}

}  // namespace cistern::names
