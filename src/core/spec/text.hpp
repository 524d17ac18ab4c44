// Text helpers that do not depend on the host program's locale.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cistern::core {

bool is_space(char letter);
std::string_view trimmed(std::string_view text);

// In lower case, with no spaces.
std::string folded(std::string_view text);

std::string in_quotes(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string> &words);

// `did you mean "limit"? ` if one of the valid words is close to word, else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string> &valid);

// Lower-case letters, digits and underscores, as in a plugin's name.
bool is_identifier(std::string_view text);

}  // namespace cistern::core
