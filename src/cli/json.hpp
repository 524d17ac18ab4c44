#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>

namespace cistern::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as a path may hold, become U+FFFD.
inline void print_json(const Json &json) {
    std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace cistern::cli
