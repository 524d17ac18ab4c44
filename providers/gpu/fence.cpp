#include "providers/gpu/fence.hpp"

#include <new>
#include <thread>

#include "providers/gpu/provider.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu {
namespace {

void linger(void *has_run) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    *static_cast<std::atomic<bool> *>(has_run) = true;
}

}  // namespace

Result Fence::wait(Provider &provider) noexcept {
    if (provider.facts().unpinning_waits) {
        bool has_waited = false;
        Result result = unpin_a_page(provider, has_waited);
        if (!result) result = unpin_a_page(provider, has_waited);
        if (result ? has_waited : result.outcome != Outcome::unsupported) return result;
    }
    return provider.driver().synchronize_context();
}

Result Fence::redeem(Provider &provider, uint64_t ticket, void *context) noexcept {
    const bool is_own = provider.is_own_context(context);
    if (is_own && ticket <= redeemed_) return {};
    const uint64_t number = ++begun_;
    const Result result = wait(provider);
    if (result && is_own) redeemed_ = number;
    return result;
}

// A driver cannot tell which work uses a pinned page, so it unpins one only once all has run. No
// vendor promises that, so the first time a stream of its own is kept busy, as a witness.
Result Fence::unpin_a_page(Provider &provider, bool &has_waited) noexcept {
    Driver &driver = provider.driver();
    void *page = system::map_page();
    if (page == nullptr) return no_bookkeeping;
    auto *has_run = new (page) std::atomic<bool>{has_seen_unpinning_wait_.load()};
    if (const Result pinned = driver.pin_own_page(page); !pinned) {
        system::unmap_page(page);
        return pinned;
    }
    void *witness = nullptr;
    const Result watched = *has_run ? Result{} : driver.create_stream(witness).then([&] {
        return driver.queue_host_call(witness, linger, has_run);
    });
    Result unpinned = driver.unpin(page);
    if (!unpinned) unpinned = driver.unpin(page);
    has_waited = unpinned && *has_run;
    if (has_waited) has_seen_unpinning_wait_ = true;

    if (watched && !*has_run) provider.insist([&] { return driver.synchronize_stream(witness); });
    if (witness != nullptr) provider.insist([&] { return driver.destroy_stream(witness); });
    if (unpinned && (!watched || *has_run)) system::unmap_page(page);
    return watched.then([&] { return unpinned; });
}

}  // namespace cistern::gpu
