// The spec's syntax, for programs.
#include <cistern/spec.h>

#include "src/core/spec/options.hpp"
#include "src/core/spec/spec.hpp"
#include "src/core/spec/text.hpp"

using namespace cistern::core;

cistern_status cistern_spec_visit(const char *spec,
                                  void (*visit)(const cistern_setting *setting, void *user_data),
                                  void *user_data) {
    if (spec == nullptr) return fail_null(__func__, "spec");
    if (visit == nullptr) return fail_null(__func__, "visit");
    return guarded_with_spec(spec, [&] {
        for (const auto &[key, value] : parse_spec(spec).settings) {
            const std::string word = folded(value);
            const std::string text = key + "=" + spelled_value(value);
            const cistern_setting setting{sizeof setting, key.c_str(), value.c_str(), word.c_str(),
                                          text.c_str()};
            visit(&setting, user_data);
        }
    });
}

cistern_status cistern_size_parse(const char *text, size_t *bytes) {
    if (text == nullptr) return fail_null(__func__, "text");
    if (bytes == nullptr) return fail_null(__func__, "bytes");
    return guarded_as(__func__, [&] {
        constexpr cistern_option key{sizeof key, "size", CISTERN_OPTION_SIZE, nullptr, nullptr};
        const cistern_options options = resolve_options({{key.key, text}}, {key}, 0);
        *bytes = option_number(&options, key.key);
    });
}
