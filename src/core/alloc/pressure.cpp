#include "src/core/alloc/pressure.hpp"

#include "src/core/block/usage_report.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/core/pool/call_context.hpp"

namespace cistern::core {
namespace {

bool draws_on_host(const cistern_provider_info &info) {
    return info.kind <= CISTERN_MEMORY_PINNED || (info.flags & CISTERN_PROVIDER_INTEGRATED) != 0;
}

// Whether what one gives back, the other can have.
bool share_memory(const cistern_provider &one, const cistern_provider &other) {
    if (draws_on_host(one.info) || draws_on_host(other.info))
        return draws_on_host(one.info) && draws_on_host(other.info);
    return one.info.device == other.info.device &&
           (share_driver(one, other) || one.plugin_name == other.plugin_name);
}

// Nothing that another pool does makes room under this one's limit.
bool fits_limit(const cistern_pool &pool, size_t size) {
    return std::max(size, pool.provider->info.granularity_bytes) <= pool.accounting.allowed_bytes();
}

// Adds to this thread's message who has the memory.
void explain_refusal(cistern_pool &pool, size_t size) {
    append_holders(pool);
    if (ProviderCall::holds() || !fits_limit(pool, size)) return;
    size_t others = 0;
    size_t their_bytes = 0;
    size_t largest_bytes = 0;
    decltype(title_of(pool)) largest{};
    const auto note = [&](cistern_pool &other) {
        const size_t held = other.accounting.held_bytes();
        if (&other == &pool || held == 0 || other.access.is_suspended() ||
            !share_memory(*pool.provider, *other.provider))
            return false;
        ++others;
        their_bytes += held;
        if (held > largest_bytes) largest = title_of(other);
        largest_bytes = std::max(largest_bytes, held);
        return false;
    };
    visit_open_pools(std::cref(note));
    if (others == 0) return;
    fail(CISTERN_OK, "%s; another pool, %s, holds %s", cistern_last_error(), largest.data(),
         kit::SizeText{largest_bytes}.c_str());
    if (others > 1)
        fail(CISTERN_OK, "%s, and %zu more %s", cistern_last_error(), others - 1,
             kit::SizeText{their_bytes - largest_bytes}.c_str());
}

}  // namespace

cistern_status make_room(cistern_pool &pool, size_t size, bool is_under_limit,
                         const std::function<cistern_status()> &attempt) {
    cistern_status status = CISTERN_OUT_OF_MEMORY;
    const auto retry = [&] { return (status = attempt()) != CISTERN_OUT_OF_MEMORY; };
    const cistern_provider &provider = *pool.provider;
    const auto trim_and_retry = [&](cistern_pool &other) {
        if (!share_memory(provider, *other.provider) || other.access.is_taken()) return false;
        const bool has_trimmed_imports = other.extensions.drop_cached();
        const bool trims =
            &other != &pool && other.accounting.held_bytes() != 0 && other.ops.trim != nullptr;
        if (trims) other.ops.trim(other.state, 0);
        return (trims || has_trimmed_imports) && retry();
    };
    const auto retry_after_siblings = [&] {
        return (is_under_limit || fits_limit(pool, size)) &&
               visit_open_pools(std::cref(trim_and_retry));
    };
    if (ProviderCall::holds() || retry_after_siblings()) return status;
    for (uint64_t serial = 0;
         !PressureCallbacks::is_in_one() && PressureCallbacks::call_next(serial, &pool, size);) {
        // What the callback freed may be lying idle in a sibling.
        if (retry() || retry_after_siblings()) break;
    }
    return status;
}

cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment, Order stream,
                                    void **ptr) {
    const auto attempt = [&] {
        // A callback may have suspended this very pool.
        CISTERN_TRY(pool.access.admit_alloc("cistern_alloc"));
        return stream
                   ? pool.streams.alloc(pool.state, thread_in(pool), size, alignment, *stream, ptr)
                   : pool.ops.alloc(pool.state, thread_in(pool), size, alignment, ptr);
    };
    return retry_under_pressure(pool, {size, alignment, size, stream}, std::cref(attempt));
}

cistern_status retry_under_pressure(cistern_pool &pool, const Shortage &shortage,
                                    const std::function<cistern_status()> &attempt) {
    const auto &[size, alignment, lacking_bytes, stream] = shortage;
    const cistern_provider &provider = *pool.provider;
    const bool exceeds_total = provider.info.kind != CISTERN_MEMORY_MANAGED &&
                               provider.info.total_bytes != 0 && size > provider.info.total_bytes;
    cistern_status status = CISTERN_OUT_OF_MEMORY;
    if (size <= pool.accounting.limit_bytes() && !exceeds_total)
        status = make_room(pool, lacking_bytes, false, attempt);
    if (status == CISTERN_OUT_OF_MEMORY && is_present(provider.fallback)) {
        const LastResort last_resort;
        status = attempt();
    }
    if (status != CISTERN_OUT_OF_MEMORY) return status;
    explain_refusal(pool, lacking_bytes);
    pool.extensions.tell(&Extension::refused, size, alignment, stream);
    return status;
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_pressure_add_callback(cistern_pressure_callback callback, void *user_data) {
    return PressureCallbacks::add(callback, user_data, __func__);
}

void cistern_pressure_remove_callback(cistern_pressure_callback callback, void *user_data) {
    PressureCallbacks::remove(callback, user_data);
}
