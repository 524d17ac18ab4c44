// From a recorded stack to functions, files and lines.
#pragma once

#include <map>
#include <string_view>

#include "src/names/module.hpp"

namespace cistern::names {

class Namer {
public:
    // The innermost first.
    std::vector<Frame> frames_of(std::string_view stack);
    // The innermost two calls in the program's own code: "f (a.c:1), called from g (a.c:9)".
    std::string site_of(std::string_view stack);

private:
    const std::vector<Frame> &frames_at(std::string_view word);

    std::map<std::string, Module, std::less<>> modules_;
    std::map<std::string, std::vector<Frame>, std::less<>> known_;
};

// "f (a.c:1)"
std::string text_of(const Frame &frame, bool has_folder);

}  // namespace cistern::names
