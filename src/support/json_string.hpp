#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace cistern {

// The length of the UTF-8 sequence that text starts with; 0 if it is not a valid one.
inline size_t sequence_length(std::string_view text) {
    const auto byte = [&](size_t index) { return static_cast<unsigned char>(text[index]); };
    if (byte(0) < 0x80) return 1;
    const size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
    if (byte(0) < 0xc0 || byte(0) > 0xf4 || length > text.size()) return 0;
    uint32_t code = byte(0) & (0x7fU >> length);
    for (size_t index = 1; index < length; ++index) {
        if ((byte(index) & 0xc0) != 0x80) return 0;
        code = code << 6 | (byte(index) & 0x3fU);
    }
    constexpr std::array<uint32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

// In quotes. Bytes that are no UTF-8 become replacement characters.
inline std::string json_string(std::string_view text) {
    constexpr std::string_view hexadecimal = "0123456789abcdef";
    std::string result = "\"";
    while (!text.empty()) {
        const size_t length = sequence_length(text);
        const auto first = static_cast<unsigned char>(text[0]);
        if (length == 0) {
            result += "\\ufffd";
        } else if (first < 0x20) {
            result += {'\\', 'u', '0', '0', hexadecimal[first / 16], hexadecimal[first % 16]};
        } else {
            if (first == '"' || first == '\\') result += '\\';
            result += text.substr(0, length);
        }
        text.remove_prefix(length == 0 ? 1 : length);
    }
    return result + '"';
}

}  // namespace cistern
