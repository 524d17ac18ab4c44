// What is reported when the process ends. None of it changes a pool.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::debug {

void report_leaks_at_exit();

// With CISTERN_FAULT_STATUS, a process that has had a fault or a leak ends with that. Reading it
// throws Error.
void read_fault_status();
void note_fault();

// For an exit handler. It does nothing if a lock may be held for good.
void report_on_each_pool(bool (*visit)(cistern_pool &));

// Whether the memory is a buffer of the program's.
inline bool is_borrowed(const cistern_provider &provider) {
    return std::string_view{provider.plugin_name} == "fixed" ||
           (!provider.upstreams.empty() && is_borrowed(*provider.upstreams.front()));
}

}  // namespace cistern::debug
