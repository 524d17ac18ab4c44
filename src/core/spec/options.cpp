#include "src/core/spec/options.hpp"

#include <charconv>

#include "src/core/base/abi.hpp"
#include "src/core/spec/size.hpp"
#include "src/core/spec/text.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

using Value = cistern_options::Value;

[[noreturn]] void refuse(const cistern_option &key, std::string_view text,
                         const std::string &advice) {
    throw Error{CISTERN_INVALID_ARGUMENT,
                "bad value " + in_quotes(text) + " for " + in_quotes(key.key) + "; " + advice};
}

uint64_t choose(const cistern_option &key, std::string_view text, std::string_view choices) {
    const std::vector<std::string> valid = split(choices, '|');
    const auto found = std::find(valid.begin(), valid.end(), folded(text));
    if (found == valid.end()) {
        refuse(key, text, suggestion(folded(text), valid) + "valid values are " + joined(valid));
    }
    return static_cast<uint64_t>(found - valid.begin());
}

Value parse_value(const cistern_option &key, std::string_view text, uint64_t whole_bytes) {
    switch (key.type) {
        case CISTERN_OPTION_CHOICE:
            return {folded(text), choose(key, text, key.choices)};
        case CISTERN_OPTION_BOOLEAN: {
            const uint64_t on = choose(key, text, "0|1|off|on|false|true|no|yes") % 2;
            return {on != 0 ? "on" : "off", on};
        }
        case CISTERN_OPTION_SIZE:
            if (const std::optional<uint64_t> bytes = parse_size(folded(text), whole_bytes)) {
                return {std::to_string(*bytes), *bytes};
            }
            refuse(key, text,
                   whole_bytes == 0
                       ? "write a size such as 8GiB, 512M or 1.5GB (there is no total here to take "
                         "a percentage of)"
                       : "write a size such as 8GiB, 512M or 1.5GB, or a share up to 100%");
        case CISTERN_OPTION_PERCENTAGE: {
            const std::optional<uint64_t> share = parse_size(folded(text), 1'000'000);
            if (!share || !folded(text).ends_with('%'))
                refuse(key, text, "write a share from 0% to 100%, such as 2.5%");
            // By hand, since printf would follow the host program's locale.
            std::string decimals = std::to_string(10'000 + *share % 10'000);
            decimals[0] = '.';
            decimals.erase(decimals.find_last_not_of(".0") + 1);
            return {std::to_string(*share / 10'000) + decimals + "%", *share};
        }
        case CISTERN_OPTION_INTEGER: {
            const std::string digits = folded(text);
            const char *end = digits.data() + digits.size();
            uint64_t number = 0;
            const auto [stop, error] = std::from_chars(digits.data(), end, number);
            if (error != std::errc{} || stop != end)
                refuse(key, text, "write a whole number from 0, of at most 64 bits");
            return {std::to_string(number), number};
        }
        default:
            return {std::string{text}, 0};
    }
}

const Value *find_value(const cistern_options *options, const char *key) {
    const auto found = options->values.find(key);
    return found == options->values.end() ? nullptr : &found->second;
}

}  // namespace

void refuse_key(std::string_view plugin, std::string_view key, const char *problem) {
    throw Error{CISTERN_INVALID_ARGUMENT, "plugin " + in_quotes(plugin) + " is faulty: its key " +
                                              in_quotes(key) + " " + problem};
}

Keys read_keys(std::string_view plugin, const cistern_option *options, size_t count) {
    Keys keys;
    for (const cistern_option *entry = options; keys.size() < count;) {
        const cistern_option key = read_struct(entry);
        const std::string_view name = key.key == nullptr ? "" : key.key;
        if (!is_identifier(name))
            refuse_key(plugin, name, "must be lower-case letters, digits and underscores");
        if (declares(keys, name)) refuse_key(plugin, name, "is declared twice");
        if (key.type == CISTERN_OPTION_CHOICE && key.choices == nullptr)
            refuse_key(plugin, name, "lacks its choices");
        // Taken for text, its number would be 0 whatever the spec says.
        if (key.type > CISTERN_OPTION_INTEGER) {
            throw Error{CISTERN_VERSION_MISMATCH,
                        "plugin " + in_quotes(plugin) +
                            " needs a later Cistern, for the type of its key " + in_quotes(name)};
        }
        keys.push_back(key);
        entry = reinterpret_cast<const cistern_option *>(reinterpret_cast<const char *>(entry) +
                                                         entry->struct_size);
    }
    return keys;
}

bool declares(const Keys &keys, std::string_view key) {
    return std::any_of(keys.begin(), keys.end(),
                       [key](const cistern_option &option) { return key == option.key; });
}

void refuse_unknown_keys(const Settings &settings, const Keys &keys) {
    for (const auto &[key, value] : settings) {
        if (declares(keys, key)) continue;
        std::vector<std::string> valid;
        for (const cistern_option &option : keys) valid.emplace_back(option.key);
        std::sort(valid.begin(), valid.end());
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "unknown key " + in_quotes(key) + "; " + suggestion(key, valid) +
                        (valid.empty() ? "it takes no keys" : "valid keys are " + joined(valid))};
    }
}

cistern_options resolve_options(const Settings &settings, const Keys &keys, uint64_t whole_bytes) {
    cistern_options options;
    for (const cistern_option &key : keys) {
        const auto given = settings.find(key.key);
        const char *text = given == settings.end() ? key.default_value : given->second.c_str();
        if (text != nullptr) options.values[key.key] = parse_value(key, text, whole_bytes);
    }
    return options;
}

std::string canonical_text(const cistern_options &options) {
    std::string text;
    for (const auto &[key, value] : options.values) {
        text.append(",").append(key).append("=").append(spelled_value(value.text));
    }
    return text;
}

const char *option_text(const cistern_options *options, const char *key) {
    const Value *value = find_value(options, key);
    return value == nullptr ? nullptr : value->text.c_str();
}

uint64_t option_number(const cistern_options *options, const char *key) {
    const Value *value = find_value(options, key);
    return value == nullptr ? 0 : value->number;
}

cistern_status boolean_variable(const char *name, int *value) {
    const char *text = platform::environment(name);
    const cistern_option key{sizeof key, name, CISTERN_OPTION_BOOLEAN, nullptr, nullptr};
    return guarded(
        [&] { *value = text != nullptr && parse_value(key, text, 0).number != 0 ? 1 : 0; });
}

}  // namespace cistern::core
