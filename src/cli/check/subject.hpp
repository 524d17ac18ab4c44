// The spec under test, and what is known of it.
#pragma once

#include <cistern/cistern.h>
#include <cistern/ipc.h>

#include <optional>
#include <vector>

#include "src/cli/check/verdict.hpp"

namespace cistern::cli {

// The middle of a painted block, on its way to an importer.
struct Offer {
    cistern_ipc_handle handle;
    size_t size;
    bool is_freed;
};

struct Subject {
    std::string spec;
    std::string twin_spec;  // of the same kind of memory, and can be open beside it
    cistern_memory_kind kind;
    std::vector<std::string> other_specs{"os"};  // to copy to and from
    size_t room_bytes = 0;                       // 0 if each trial has to find out
    size_t limit_bytes = SIZE_MAX;
    // After this long, threads that have done their first rounds stop.
    std::chrono::milliseconds patience{200};
    void *default_stream = nullptr;
    // The provider of a pool that stays open and empty. It keeps a GPU's context alive, and can
    // measure the device when the pool under test has closed. Null for host memory.
    cistern_provider *witness = nullptr;
    std::string description;
    // Runs import_block there. Empty if there is no such process.
    std::function<void(const Offer &)> second_process;
};

// Opens a user's spec to learn about it.
Subject examine(const std::string &spec);
// The spec of a new pool, even if this one gives a name. The limit replaces its own.
std::string fresh_spec(const std::string &spec, std::optional<size_t> limit = std::nullopt);

cistern_stats stats_of(cistern_pool *pool);
// Nothing if the provider cannot tell.
std::optional<size_t> available_bytes(cistern_provider *provider);

}  // namespace cistern::cli
