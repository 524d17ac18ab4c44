// The contract of pools and providers, as one list of checks over the public API. One that returns
// has passed. The command runs them all, and test/conformance runs the SHARED ones on every pair.
#pragma once

#include "src/cli/check/trial.hpp"

// Those that are ALONE need a process to themselves: they fork, or measure its time or its memory.
// clang-format off
#define CISTERN_CHECKS(SHARED, ALONE)                                                        \
    SHARED(segments) SHARED(pages) SHARED(allocation) SHARED(alignment) SHARED(overlap)      \
    SHARED(integrity) SHARED(zeroing) SHARED(realloc) SHARED(query) SHARED(misuse)           \
    SHARED(statistics) SHARED(limit) SHARED(reset) SHARED(trim) SHARED(threads) ALONE(fork)  \
    SHARED(copies) SHARED(fills) SHARED(streams) ALONE(stream_order) SHARED(hints)           \
    SHARED(registration) ALONE(release_on_trim) ALONE(release_on_close)                      \
    SHARED(thread_caches) SHARED(trim_race) SHARED(query_race) SHARED(sharing)
// clang-format on

namespace cistern::cli {

#define CISTERN_DECLARE_CHECK(name) void check_##name(Trial &trial);
CISTERN_CHECKS(CISTERN_DECLARE_CHECK, CISTERN_DECLARE_CHECK)

struct Check {
    const char *name;
    void (*run)(Trial &trial);  // null for the one that only opens the spec

    // After its failure, all the rest would fail in the same way.
    [[nodiscard]] bool is_essential() const {
        return run == nullptr || run == check_segments || run == check_allocation;
    }
};

#define CISTERN_LIST_CHECK(name) {#name, check_##name},
inline constexpr Check checks[]{{"open", nullptr},
                                CISTERN_CHECKS(CISTERN_LIST_CHECK, CISTERN_LIST_CHECK)};

// The importer's half of check_sharing.
void import_block(Trial &trial, const Offer &offer);

// Each system's host.cpp has these, and check_fork.
extern const bool has_fork;
size_t host_page_bytes();
std::optional<int64_t> resident_bytes();  // of this process; nothing if the system does not tell

}  // namespace cistern::cli
