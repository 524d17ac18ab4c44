// The keys of cistern run's pools, which the command checks and the hooks use.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace cistern::run {

// From the command to its program, and that one's children. Python's package reads it too.
inline constexpr const char *keys_variable = "_CISTERN_RUN_OPTIONS";

class Keys {
public:
    using Names = std::initializer_list<std::string_view>;

    // Throws std::invalid_argument if the text is no list of keys.
    explicit Keys(const std::string &text);

    [[nodiscard]] bool has(const std::string &key) const { return settings_.contains(key); }
    // In lower case, with no spaces. Empty if the key is absent.
    [[nodiscard]] std::string word(const std::string &key) const;

    // As a spec goes on: each setting follows a comma.
    [[nodiscard]] std::string only(Names names) const { return select(names, true); }
    [[nodiscard]] std::string without(Names names) const { return select(names, false); }

    // The limit for a device of this size, or else that size.
    [[nodiscard]] size_t cap_bytes(size_t total_bytes) const;

private:
    struct Setting {
        std::string word;
        std::string text;
    };

    [[nodiscard]] std::string select(Names names, bool are_wanted) const;

    std::map<std::string, Setting> settings_;
};

}  // namespace cistern::run
