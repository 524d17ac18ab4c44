#include "src/cli/settings.hpp"

#include <cistern/debug.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "src/cli/handles.hpp"

namespace cistern::cli {
namespace {

struct Member {
    std::string key;
    std::string value;  // JSON
};

std::string json_of(cistern_pool *pool) {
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
std::string plain(const std::string &value) {
    if (value == "null") return "not set";
    const bool is_plain_text = value.starts_with('"') && value.find('\\') == std::string::npos;
    return is_plain_text ? value.substr(1, value.size() - 2) : value;
}

// The library wrote the object, so it is well formed.
std::vector<Member> members_of(std::string_view object) {
    std::vector<Member> members;
    std::string word;
    int depth = 0;
    bool is_in_string = false;
    for (size_t index = 1; index < object.size(); ++index) {
        const char character = object[index];
        if (character == '"') is_in_string = !is_in_string;
        if (is_in_string) {
            word += character;
            if (character == '\\') word += object[++index];
        } else if (depth == 0 && character == ':') {
            members.push_back({plain(word), {}});
            word.clear();
        } else if (depth == 0 && (character == ',' || character == '}')) {
            if (!members.empty()) members.back().value = word;
            word.clear();
        } else if (character != ' ' && character != '\n') {
            if (character == '{' || character == '[') ++depth;
            if (character == '}' || character == ']') --depth;
            word += character;
        }
    }
    return members;
}

}  // namespace

std::string setting_of(cistern_pool *pool, std::string_view key) {
    for (const Member &member : members_of(json_of(pool))) {
        if (member.key != "settings") continue;
        for (const Member &setting : members_of(member.value)) {
            if (setting.key == key) return plain(setting.value);
        }
    }
    return {};
}

void print_settings(const std::string &spec, bool as_json) {
    const std::string json = json_of(open_pool(spec).get());
    if (as_json) return static_cast<void>(std::puts(json.c_str()));
    std::vector<Member> lines;
    for (const Member &member : members_of(json)) {
        if (member.key == "provider") lines.insert(lines.begin(), member);
        if (member.key != "settings") continue;
        for (const Member &setting : members_of(member.value)) lines.push_back(setting);
    }
    size_t width = 0;
    for (const Member &line : lines) width = std::max(width, line.key.size());
    for (const auto &[key, value] : lines) {
        std::printf("%-*s  %s\n", static_cast<int>(width), key.c_str(), plain(value).c_str());
    }
}

}  // namespace cistern::cli
