// The syntax of "provider[:device][,key=value]...". What the keys mean is in options.hpp.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "src/core/base/error.hpp"
#include "src/core/spec/text.hpp"

namespace cistern::core {

inline constexpr size_t longest_spec_bytes = 8192;

// Keys are folded; values are as written, less their quotes.
using Settings = std::map<std::string, std::string, std::less<>>;

struct Spec {
    std::string provider;
    int32_t device = -1;
    int32_t sub_device = -1;
    Settings settings;
};

// Both throw Error.
Spec parse_spec(std::string_view text);
Settings parse_settings(std::string_view text);

// The value as a spec must have it: in quotes, if it needs them.
std::string spelled_value(std::string_view value);

// As guarded, with `spec "TEXT": ` before any message.
template <typename Body>
cistern_status guarded_with_spec(std::string_view text, Body &&body) {
    return guarded([&] {
        try {
            body();
        } catch (const Error &error) {
            throw Error{error.status, "spec " + in_quotes(text) + ": " + error.message};
        }
    });
}

}  // namespace cistern::core
