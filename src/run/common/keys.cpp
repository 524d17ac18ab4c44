#include "src/run/common/keys.hpp"

#include <cistern/spec.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace cistern::run {

Keys::Keys(const std::string &text) {
    const auto note = [](const cistern_setting *setting, void *keys) {
        static_cast<Keys *>(keys)->settings_[setting->key] = {setting->word, setting->text};
    };
    if (cistern_spec_visit(("auto," + text).c_str(), note, this) != CISTERN_OK)
        throw std::invalid_argument{cistern_last_error()};
}

std::string Keys::word(const std::string &key) const {
    return has(key) ? settings_.at(key).word : "";
}

std::string Keys::select(Names names, bool are_wanted) const {
    std::string text;
    for (const auto &[key, setting] : settings_) {
        if ((std::ranges::find(names, key) != names.end()) == are_wanted)
            text += "," + setting.text;
    }
    return text;
}

size_t Keys::cap_bytes(size_t total_bytes) const {
    const std::string limit = word("limit");
    size_t bytes = total_bytes;
    if (double percent = 100; limit.ends_with('%')) {
        std::from_chars(limit.data(), &limit.back(), percent);
        bytes = static_cast<size_t>(static_cast<double>(total_bytes) * percent / 100);
    } else if (!limit.empty()) {
        (void)cistern_size_parse(limit.c_str(), &bytes);
    }
    return std::min(bytes, total_bytes);
}

}  // namespace cistern::run
