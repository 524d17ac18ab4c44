#include "src/cli/wording.hpp"

#include <array>
#include <cinttypes>
#include <cistern/plugin/kit.hpp>
#include <cstdio>

#include "src/support/json_string.hpp"

namespace cistern::cli {

std::string bytes_text(size_t bytes) {
    return kit::SizeText{bytes}.c_str();
}

std::string decimal(double value, int places) {
    std::array<char, 48> text{};
    (void)std::snprintf(text.data(), text.size(), "%.*f", places, value);
    return text.data();
}

std::string hexadecimal(uint64_t value) {
    std::array<char, 24> text{};
    (void)std::snprintf(text.data(), text.size(), "0x%" PRIx64, value);
    return text.data();
}

std::string grouped(uint64_t value) {
    std::string text = std::to_string(value);
    for (size_t place = text.size(); place > 3; place -= 3) text.insert(place - 3, 1, ',');
    return text;
}

std::string counted(uint64_t count, std::string_view singular) {
    return grouped(count).append(" ").append(singular).append(count == 1 ? "" : "s");
}

std::string short_spec(std::string_view spec) {
    std::string kept;
    bool is_quoted = false;
    for (size_t start = 0, end = 0; end <= spec.size(); ++end) {
        if (end < spec.size() && spec[end] == '"') is_quoted = !is_quoted;
        if (end < spec.size() && (is_quoted || spec[end] != ',')) continue;
        const std::string_view part = spec.substr(start, end - start);
        if (start == 0 || part.starts_with(",memory=") || part.starts_with(",pool=") ||
            part.starts_with(",name=")) {
            kept += part;
        }
        start = end;
    }
    return kept;
}

std::string shortened(std::string_view text) {
    constexpr size_t longest = 60;
    size_t length = 0;
    while (length < std::min(text.size(), longest))
        length += std::max<size_t>(sequence_length(text.substr(length)), 1);
    return std::string{text.substr(0, length)}.append(length < text.size() ? "…" : "");
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const size_t length = sequence_length(text);
        const auto first = static_cast<unsigned char>(text[0]);
        const bool is_control =
            first < ' ' || first == 0x7f ||
            (length == 2 && first == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0);
        // A backslash stays, as in a Windows path, unless it would read as an escape.
        if (length == 0 || is_control || text.starts_with("\\x")) {
            std::array<char, 5> escape{};
            (void)std::snprintf(escape.data(), escape.size(), "\\x%02x", first);
            result += escape.data();
            text.remove_prefix(1);
        } else {
            result += text.substr(0, length);
            text.remove_prefix(length);
        }
    }
    return result;
}

}  // namespace cistern::cli
