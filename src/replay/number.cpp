#include "src/replay/number.hpp"

#include <charconv>
#include <string>

namespace cistern::replay {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view group_marks[] = {
    ",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", "\xa0"};
constexpr const char *not_a_number = "is not a whole number";

Number parse_digits(std::string_view text, int base) {
    Number number;
    const char *end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number.value, base);
    if (text.empty() || stop != end) return {.fault = not_a_number};
    if (error != std::errc{}) return {.fault = "does not fit in 64 bits"};
    return number;
}

std::string_view take_digits(std::string_view &text) {
    const std::string_view taken = text.substr(0, text.find_first_not_of(digits));
    text.remove_prefix(taken.size());
    return taken;
}

// Moves each mark and group of exactly three digits from the front of text to whole.
size_t take_groups(std::string_view &text, std::string_view mark, std::string &whole) {
    size_t count = 0;
    for (; text.starts_with(mark); ++count) {
        std::string_view rest = text.substr(mark.size());
        const std::string_view group = take_digits(rest);
        if (group.size() != 3) break;
        whole += group;
        text = rest;
    }
    return count;
}

bool is_zero_fraction(std::string_view text) {
    return text.size() > 1 && (text[0] == '.' || text[0] == ',') &&
           text.find_first_not_of('0', 1) == std::string_view::npos;
}

bool is_scientific(std::string_view text) {
    const size_t exponent = text.find_first_not_of("0123456789.,");
    return exponent != std::string_view::npos && exponent + 1 < text.size() &&
           (text[exponent] == 'e' || text[exponent] == 'E') &&
           text.find_first_not_of("0123456789+-", exponent + 1) == std::string_view::npos;
}

// Only a mantissa that spells out every digit is exact: "1.5E+08" may have been 154389504.
Number parse_scientific(const std::string &whole, std::string_view text) {
    if (text.starts_with('.') || text.starts_with(',')) text.remove_prefix(1);
    const std::string_view fraction = take_digits(text);
    text.remove_prefix(text.substr(1).starts_with('+') ? 2 : 1);
    const Number exponent = parse_digits(text, 10);
    if (exponent.fault != nullptr) return {.fault = not_a_number};
    if (exponent.value > fraction.size()) {
        return {.fault =
                    "is in scientific notation and may have lost digits; format the column as "
                    "whole numbers and save it again"};
    }
    if (fraction.find_first_not_of('0', exponent.value) != std::string_view::npos) {
        return {.fault = not_a_number};
    }
    return parse_digits(whole + std::string{fraction.substr(0, exponent.value)}, 10);
}

Number parse_decimal(std::string_view text) {
    std::string whole{take_digits(text)};
    if (whole.empty()) return {.fault = not_a_number};
    if (is_scientific(text)) return parse_scientific(whole, text);
    char mark = '\0';
    size_t groups = 0;
    if (whole.size() <= 3 && whole[0] != '0') {
        for (const std::string_view candidate : group_marks) {
            groups = take_groups(text, candidate, whole);
            if (groups == 0) continue;
            if (candidate == "." || candidate == ",") mark = candidate[0];
            break;
        }
    }
    if (!text.empty() && (!is_zero_fraction(text) || text[0] == mark)) {
        return {.fault = not_a_number};
    }
    Number number = parse_digits(whole, 10);
    number.group_mark = mark;
    number.ambiguous = mark != '\0' && groups == 1 && text.empty();
    return number;
}

}  // namespace

Number parse_number(std::string_view text) {
    if (text.empty()) return {.fault = "is empty"};
    if (text.starts_with("0x") || text.starts_with("0X")) return parse_digits(text.substr(2), 16);
    if (text.starts_with('-')) return {.fault = "is negative"};
    if (text.starts_with('+')) text.remove_prefix(1);
    return parse_decimal(text);
}

}  // namespace cistern::replay
