// What sharing declares to the core.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::sharing {

inline constinit kit::Lock exports_lock;
inline constinit kit::Lock imports_lock;

extern core::ExtensionType exports_extension;
extern core::ExtensionType imports_extension;

// Every system takes these, so that one spec serves all.
inline constexpr std::array<cistern_option, 3> keys{{
    {sizeof(cistern_option), "ipc_cache_bytes", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "ipc_cache_pages", CISTERN_OPTION_INTEGER, nullptr, "256"},
    {sizeof(cistern_option), "ipc_timeout_ms", CISTERN_OPTION_INTEGER, nullptr, "2000"},
}};

struct Limits {
    explicit Limits(const cistern_pool &pool)
        : cache_bytes{core::option_number(&pool.settings.options, "ipc_cache_bytes")},
          cache_pages{core::option_number(&pool.settings.options, "ipc_cache_pages")},
          timeout_ms{core::option_number(&pool.settings.options, "ipc_timeout_ms")} {}

    size_t cache_bytes;
    size_t cache_pages;
    uint64_t timeout_ms;
};

// Throws Error.
inline void check_keys(const cistern_provider &provider, core::Settings &settings) {
    const cistern_options options =
        core::resolve_options(settings, {keys.begin(), keys.end()}, provider.info.total_bytes);
    if (core::option_number(&options, "ipc_timeout_ms") == 0)
        throw core::Error{CISTERN_INVALID_ARGUMENT, "ipc_timeout_ms must be at least 1"};
}

// This default depends on the machine, and so is no part of the spec that names a pool.
inline void settle_keys(cistern_pool &pool) {
    const size_t total_bytes = pool.provider->info.total_bytes;
    const size_t usual_bytes = total_bytes != 0 ? total_bytes / 4 : size_t{4} << 30;
    pool.settings.options.values.try_emplace(
        "ipc_cache_bytes", cistern_options::Value{std::to_string(usual_bytes), usual_bytes});
}

}  // namespace cistern::sharing
