// What is reported when the process ends. None of it changes a pool.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::debug {

void report_leaks_at_exit();
// Call it once the pool has memory, and so its driver has started.
void check_guards_at_exit(const cistern_pool &pool);

// Whether the memory is a buffer of the program's.
inline bool is_borrowed(const cistern_provider &provider) {
    return std::string_view{provider.plugin_name} == "fixed" ||
           (!provider.upstreams.empty() && is_borrowed(*provider.upstreams.front()));
}

}  // namespace cistern::debug
