#include "providers/gpu/fence.hpp"

#include <new>
#include <thread>

#include "providers/gpu/system.hpp"

namespace cistern::gpu {
namespace {

void linger(void *has_run) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    *static_cast<std::atomic<bool> *>(has_run) = true;
}

// A driver cannot tell which work uses a pinned page, so it unpins one only once all has run. No
// vendor promises that, so the first time a stream of its own is kept busy, as a witness.
Result unpin_a_page(Provider &provider, bool &has_waited) noexcept {
    Driver &driver = provider.driver();
    void *page = system::map_page();
    if (page == nullptr) return no_bookkeeping;
    auto *has_run = new (page) std::atomic<bool>{provider.fences().has_seen_unpinning_wait.load()};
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
    if (has_waited) provider.fences().has_seen_unpinning_wait = true;

    if (watched && !*has_run) provider.insist([&] { return driver.synchronize_stream(witness); });
    if (witness != nullptr) provider.insist([&] { return driver.destroy_stream(witness); });
    if (unpinned && (!watched || *has_run)) system::unmap_page(page);
    return watched.then([&] { return unpinned; });
}

}  // namespace

Result fence(Provider &provider) noexcept {
    if (provider.facts().unpinning_waits) {
        bool has_waited = false;
        Result result = unpin_a_page(provider, has_waited);
        if (!result) result = unpin_a_page(provider, has_waited);
        if (result ? has_waited : result.outcome != Outcome::unsupported) return result;
    }
    return provider.driver().synchronize_context();
}

Result redeem_ticket(Provider &provider, uint64_t ticket, void *context) noexcept {
    const bool is_own = provider.is_own_context(context);
    if (is_own && ticket <= provider.fences().redeemed) return {};
    const uint64_t number = ++provider.fences().begun;
    const Result result = fence(provider);
    if (result && is_own) provider.fences().redeemed = number;
    return result;
}

}  // namespace cistern::gpu
