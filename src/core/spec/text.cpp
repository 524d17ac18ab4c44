#include "src/core/spec/text.hpp"

#include <algorithm>
#include <numeric>

namespace cistern::core {
namespace {

size_t edit_distance(std::string_view left, std::string_view right) {
    std::vector<size_t> row(right.size() + 1);
    std::iota(row.begin(), row.end(), size_t{0});
    for (const char letter : left) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column < row.size(); ++column) {
            const size_t replaced = diagonal + (letter == right[column - 1] ? 0 : 1);
            diagonal = row[column];
            row[column] = std::min({replaced, diagonal + 1, row[column - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

bool is_space(char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

std::string_view trimmed(std::string_view text) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

std::string folded(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        if (is_space(letter)) continue;
        result += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    return result;
}

std::string in_quotes(std::string_view text) {
    // A message has room for its cause only if the input that it repeats is short.
    constexpr size_t longest = 200;
    std::string result{'"'};
    if (text.size() <= longest) return result.append(text).append("\"");
    const auto is_inside_character = [text](size_t at) { return (text[at] & 0xc0) == 0x80; };
    size_t kept = longest;
    while (kept != 0 && is_inside_character(kept)) --kept;
    return result.append(text.substr(0, kept)).append("...\"");
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts{""};
    for (const char letter : text) {
        if (letter == separator) {
            parts.emplace_back();
        } else {
            parts.back() += letter;
        }
    }
    return parts;
}

std::string joined(const std::vector<std::string> &words) {
    std::string result;
    for (const std::string &word : words) result.append(result.empty() ? "" : ", ").append(word);
    return result;
}

std::string suggestion(std::string_view word, const std::vector<std::string> &valid) {
    const std::string *closest = nullptr;
    size_t least = word.size() < 4 ? 2 : 3;
    for (const std::string &candidate : valid) {
        const size_t distance = edit_distance(word, candidate);
        if (distance == 0 || distance >= least) continue;
        closest = &candidate;
        least = distance;
    }
    return closest == nullptr ? "" : "did you mean " + in_quotes(*closest) + "? ";
}

bool is_identifier(std::string_view text) {
    return !text.empty() && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
                                std::string_view::npos;
}

}  // namespace cistern::core
