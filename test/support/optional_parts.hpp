// What a machine may lack. After a no, cistern_last_error says why.
#pragma once

#include <cstdlib>

#include "test/support/open_pool.hpp"

namespace cistern::test {

// Where the build has found a jemalloc for the test, failing to use it is no reason to skip.
inline bool has_jemalloc() {
    return std::getenv("CISTERN_TEST_HAS_JEMALLOC") != nullptr ||
           try_open("os,pool=jemalloc") != CISTERN_UNAVAILABLE;
}

// The plugin may not have been built, and a container may forbid placing memory.
inline bool has_numa() {
    const cistern_status status = try_open("numa");
    return status != CISTERN_UNAVAILABLE && status != CISTERN_UNSUPPORTED;
}

}  // namespace cistern::test
