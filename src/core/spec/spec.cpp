#include "src/core/spec/spec.hpp"

#include <charconv>

#include "src/core/base/error.hpp"
#include "src/core/spec/text.hpp"

namespace cistern::core {
namespace {

[[noreturn]] void refuse(std::string message) {
    throw Error{CISTERN_INVALID_ARGUMENT, std::move(message)};
}

void check_length(std::string_view text) {
    if (text.size() <= longest_spec_bytes) return;
    refuse("it is longer than " + std::to_string(longest_spec_bytes) + " bytes");
}

// Removes, and returns, what comes before the first of the separators.
std::string_view take_until(std::string_view &text, std::string_view separators) {
    const std::string_view taken = text.substr(0, text.find_first_of(separators));
    text.remove_prefix(taken.size());
    return taken;
}

bool take(std::string_view &text, char letter) {
    if (!text.starts_with(letter)) return false;
    text.remove_prefix(1);
    return true;
}

std::string take_value(std::string_view &text, const std::string &key) {
    text = trimmed(text);
    if (!take(text, '"')) return std::string{trimmed(take_until(text, ","))};
    std::string value;
    for (;;) {
        value += take_until(text, "\"");
        if (!take(text, '"')) refuse("the value of " + in_quotes(key) + " has no closing quote");
        if (!take(text, '"')) break;
        value += '"';
    }
    if (!trimmed(take_until(text, ",")).empty()) {
        refuse("the value of " + in_quotes(key) + " goes on after its closing quote");
    }
    return value;
}

int32_t parse_index(std::string_view text, std::string_view device) {
    int32_t index = -1;
    const char *end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, index);
    if (error != std::errc{} || stop != end || text.starts_with('-')) {
        refuse("bad device " + in_quotes(device) +
               "; write a number such as 0, or 0.1 for a sub-device");
    }
    return index;
}

}  // namespace

Settings parse_settings(std::string_view text) {
    check_length(text);
    Settings settings;
    do {
        const std::string key = folded(take_until(text, ",="));
        const bool has_value = take(text, '=');
        if (key.empty() && !has_value) continue;
        if (key.empty()) refuse("a value has no key; write key=value");
        std::string value = has_value ? take_value(text, key) : key == "shareable" ? "on" : "";
        if (value.empty()) refuse(in_quotes(key) + " has no value; write key=value");
        if (!settings.emplace(key, std::move(value)).second) {
            refuse("the key " + in_quotes(key) + " is given twice");
        }
    } while (take(text, ','));
    return settings;
}

std::string spelled_value(std::string_view value) {
    if (value.find_first_of(",\"") == std::string_view::npos && trimmed(value) == value)
        return std::string{value};
    std::string text{'"'};
    for (const char letter : value) text.append(letter == '"' ? 2 : 1, letter);
    return text + '"';
}

Spec parse_spec(std::string_view text) {
    check_length(text);
    const std::string head = folded(take_until(text, ","));
    std::string_view rest = head;
    Spec spec;
    spec.provider = take_until(rest, ":");
    if (!is_identifier(spec.provider)) {
        refuse(
            "it does not start with a provider; write provider[:device][,key=value]..., such "
            "as \"os\", \"cuda:0,limit=8GiB\" or \"auto\"");
    }
    if (take(rest, ':')) {
        const std::string_view device = rest;
        spec.device = parse_index(take_until(rest, "."), device);
        if (take(rest, '.')) spec.sub_device = parse_index(rest, device);
    }
    spec.settings = parse_settings(text);
    return spec;
}

}  // namespace cistern::core
