// Settings checked against the keys that the core and the plugins declare.
#pragma once

#include <cistern/plugin/options.h>

#include <vector>

#include "src/core/spec/spec.hpp"

struct cistern_options {
    struct Value {
        std::string text;  // one spelling for each meaning
        uint64_t number = 0;
    };

    std::map<std::string, Value, std::less<>> values;
};

namespace cistern::core {

using Keys = std::vector<cistern_option>;

// The functions that take settings throw Error.

// A plugin's array, whose entries may be shorter or longer than ours.
Keys read_keys(std::string_view plugin, const cistern_option *options, size_t count);

// Blames the plugin's declaration of the key.
[[noreturn]] void refuse_key(std::string_view plugin, std::string_view key, const char *problem);

bool declares(const Keys &keys, std::string_view key);
void refuse_unknown_keys(const Settings &settings, const Keys &keys);

// The value or default of each of the keys; other settings are passed over. A size may be a
// percentage of whole_bytes, unless that is 0.
cistern_options resolve_options(const Settings &settings, const Keys &keys, uint64_t whole_bytes);

// ",key=value" for each, in order: equal exactly when the options mean the same.
std::string canonical_text(const cistern_options &options);

const char *option_text(const cistern_options *options, const char *key);
uint64_t option_number(const cistern_options *options, const char *key);
cistern_status boolean_variable(const char *name, int *value);

}  // namespace cistern::core
