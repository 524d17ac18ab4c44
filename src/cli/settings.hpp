// One pool's effective settings, as the library gives them.
#pragma once

#include <cistern/pool.h>

#include <string>

namespace cistern::cli {

void print_settings(const std::string &spec, bool as_json);

std::string setting_of(cistern_pool *pool, const std::string &key);

}  // namespace cistern::cli
