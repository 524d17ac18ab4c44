// The CMake option CISTERN_ASSERTIONS turns these on. Where one is off, it is still compiled.
#pragma once

#include <cstdio>
#include <cstdlib>

#ifndef CISTERN_ASSERTIONS
#define CISTERN_ASSERTIONS 0
#endif

#define CISTERN_ASSERT_FROM(tier, condition)                                  \
    (CISTERN_ASSERTIONS >= (tier) && !(condition)                             \
         ? ::cistern::support::fail_assertion(__FILE__, __LINE__, #condition) \
         : void())

// For a condition that takes constant time, and for one that walks a structure.
#define CISTERN_ASSERT(condition) CISTERN_ASSERT_FROM(1, condition)
#define CISTERN_ASSERT_COSTLY(condition) CISTERN_ASSERT_FROM(2, condition)

namespace cistern::support {

[[noreturn, gnu::cold]] inline void fail_assertion(const char *file, int line, const char *text) {
    (void)std::fprintf(stderr, "cistern: %s:%d: assertion failed: %s\n", file, line, text);
    std::abort();
}

}  // namespace cistern::support
