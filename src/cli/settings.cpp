#include "src/cli/settings.hpp"

#include <cistern/debug.h>

#include <algorithm>
#include <cstdio>

#include "src/cli/handles.hpp"
#include "src/cli/json.hpp"

namespace cistern::cli {
namespace {

std::string json_text_of(cistern_pool *pool) {
    std::string json;
    const auto receive = [](const char *text, void *copy) {
        try {
            *static_cast<std::string *>(copy) = text;
        } catch (const std::bad_alloc &) {
            static_cast<std::string *>(copy)->clear();
        }
    };
    check(cistern_pool_json(pool, receive, &json));
    if (json.empty()) throw Failure("there is no memory to list the settings");
    return json;
}

// A string with escapes stays in its quotes, where it is still exact.
std::string plain(const Json &value) {
    if (value.is_null()) return "not set";
    const std::string text = value.dump();
    return value.is_string() && text.find('\\') == std::string::npos ? value.get<std::string>()
                                                                     : text;
}

}  // namespace

std::string setting_of(cistern_pool *pool, const std::string &key) {
    return Json::parse(json_text_of(pool)).at("settings").value(key, "");
}

void print_settings(const std::string &spec, bool as_json) {
    const std::string text = json_text_of(open_pool(spec).get());
    if (as_json) return static_cast<void>(std::puts(text.c_str()));
    const Json pool = Json::parse(text);
    Json lines{{"provider", pool.at("provider")}};
    lines.update(pool.at("settings"));
    int width = 0;
    for (const auto &line : lines.items())
        width = std::max(width, static_cast<int>(line.key().size()));
    for (const auto &line : lines.items()) {
        std::printf("%-*s  %s\n", width, line.key().c_str(), plain(line.value()).c_str());
    }
}

}  // namespace cistern::cli
