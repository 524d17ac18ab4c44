// Finding a jemalloc, whatever its prefix, without making it the program's malloc.
#pragma once

#include <cistern/plugin/plugin.h>

#include "pools/jemalloc/api.hpp"

namespace cistern::jemalloc {

struct Library {
    // From the pool's keys. A library that it opens is never closed.
    cistern_status find(const cistern_services &services, const cistern_options *options);

    // Each returns 0, or mallctl's error number.
    template <typename Value>
    int read(const char *name, Value &value) const {
        size_t size = sizeof value;
        return mallctl(name, &value, &size, nullptr, 0);
    }
    template <typename Value>
    int write(const char *name, Value value) const {
        return mallctl(name, nullptr, nullptr, &value, sizeof value);
    }
    int run(const char *name) const { return mallctl(name, nullptr, nullptr, nullptr, 0); }

    Mallocx *mallocx = nullptr;
    Dallocx *dallocx = nullptr;
    Sdallocx *sdallocx = nullptr;
    Mallctl *mallctl = nullptr;
};

inline constexpr const char *library_key = "jemalloc_library";
inline constexpr const char *prefix_key = "jemalloc_prefix";

}  // namespace cistern::jemalloc
