#include "src/core/spec/size.hpp"

namespace cistern::core {
namespace {

__extension__ using Wide = unsigned __int128;

std::optional<uint64_t> unit_bytes(std::string_view unit) {
    if (unit.empty() || unit == "b") return 1;
    const size_t power = std::string_view{"kmgtp"}.find(unit.front());
    unit.remove_prefix(1);
    if (power == std::string_view::npos || !(unit.empty() || unit == "ib" || unit == "b")) {
        return std::nullopt;
    }
    uint64_t bytes = 1;
    for (size_t step = 0; step <= power; ++step) bytes *= unit == "b" ? 1000U : 1024U;
    return bytes;
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text, uint64_t whole_bytes) {
    // The number is digits / scale.
    Wide digits = 0;
    Wide scale = 1;
    bool has_digit = false;
    bool has_point = false;
    for (; !text.empty(); text.remove_prefix(1)) {
        const char letter = text.front();
        if (letter == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (letter < '0' || letter > '9') break;
        has_digit = true;
        digits = digits * 10 + static_cast<unsigned>(letter - '0');
        if (has_point) scale *= 10;
        if (digits > UINT64_MAX || scale > UINT64_MAX) return std::nullopt;
    }
    if (!has_digit) return std::nullopt;
    if (text == "%") {
        if (whole_bytes == 0 || digits > scale * 100) return std::nullopt;
        return static_cast<uint64_t>(digits * whole_bytes / (scale * 100));
    }
    const std::optional<uint64_t> unit = unit_bytes(text);
    // A point in a count of bytes is more likely a thousands separator than a fraction.
    if (!unit || (*unit == 1 && has_point)) return std::nullopt;
    const Wide bytes = digits * *unit / scale;
    if (bytes > UINT64_MAX) return std::nullopt;
    return static_cast<uint64_t>(bytes);
}

}  // namespace cistern::core
