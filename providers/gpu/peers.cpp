// Which devices reach a provider's pages and imports.
#include "providers/gpu/peers.hpp"

#include <mutex>

#include "providers/gpu/fence.hpp"
#include "providers/gpu/ops.hpp"
#include "src/support/try.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

// The program may enable a peer at any time by the driver's own call, which does not cover pages
// and which nobody is told of. So every device that has a path gets access to each page.
Result find_possible_peers(Provider &self) noexcept {
    Mappings &mappings = self.mappings();
    if (mappings.has_possible_peers || self.vendor().has_private_pages()) return {};
    const int count = std::min<int>(self.device_count(), Mappings::most_devices);
    for (int peer = 0; peer < count; ++peer) {
        if (peer == self.device()) continue;
        bool has_path = false;
        const Result asked = self.driver().can_reach(peer, self.device(), has_path);
        CISTERN_GPU_TRY(asked.ignoring(Outcome::unsupported));
        mappings.possible_peers[static_cast<size_t>(peer)] = has_path;
    }
    mappings.has_possible_peers = true;
    return {};
}

// A peer that nobody has asked for, and that the driver refuses, is no reason to fail.
Result grant_access(Provider &self, void *address, size_t size) noexcept {
    const Mappings &mappings = self.mappings();
    const auto grant = [&](int device) {
        return self.driver().grant_access(address, size, device);
    };
    Result result = find_possible_peers(self).then([&] { return grant(self.device()); });
    const int count = std::min<int>(self.device_count(), Mappings::most_devices);
    for (int peer = 0; result && peer < count; ++peer) {
        const auto bit = static_cast<size_t>(peer);
        if (mappings.peers[bit]) {
            result = grant(peer);
        } else if (mappings.possible_peers[bit] && !grant(peer) && !grant(peer)) {
            self.services().log(CISTERN_LOG_WARNING,
                                "%s device %d cannot be given access to some memory of device %d",
                                self.vendor().title, peer, self.device());
        }
    }
    return result;
}

// After a failure the peer may keep what access it got, and trying again is harmless. It is also
// how a peer that has been reset gets it back.
Result admit(Provider &self, int peer) noexcept {
    Driver &driver = self.driver();
    Mappings &mappings = self.mappings();
    const auto bit = static_cast<size_t>(peer);
    const std::lock_guard lock{mappings.lock};
    void *context = nullptr;
    CISTERN_GPU_TRY(self.own_context(context));
    CISTERN_GPU_TRY(driver.enable_peer(peer, context));
    if (mappings.enabled_peers[bit]) self.insist([&] { return driver.release_peer(peer); });
    mappings.enabled_peers[bit] = true;
    return mappings.peers[bit] ? Result{} : mappings.add_peer(driver, peer);
}

cistern_status allow_peer(Provider &self, int32_t peer) noexcept {
    if (self.kind() != CISTERN_MEMORY_DEVICE) return CISTERN_OK;
    bool can_reach = false;
    CISTERN_TRY(self.run({needs_driver, "ask about peer access"},
                         [&] { return self.driver().can_reach(peer, self.device(), can_reach); }));
    if (!can_reach || static_cast<size_t>(peer) >= Mappings::most_devices) {
        return self.services().fail(CISTERN_UNSUPPORTED,
                                    "%s device %d has no direct path to the memory of device %d; "
                                    "copy between them instead",
                                    self.vendor().title, peer, self.device());
    }
    return self.run_on_device({needs_driver, "give a peer access"},
                              [&] { return admit(self, peer); });
}

}  // namespace

Result map_for_all(Provider &self, void *address, cistern_page page, size_t size) noexcept {
    auto *mapping = kit::create<Mappings::Mapping>(self.services(), address, size, nullptr);
    if (mapping == nullptr) return no_bookkeeping;
    Driver &driver = self.driver();
    const Result result = driver.map(address, page, size).then([&] {
        const std::lock_guard lock{self.mappings().lock};
        const Result granted = grant_access(self, address, size);
        if (granted) self.mappings().add(mapping);
        if (!granted) self.insist([&] { return driver.unmap(address, size); });
        return granted;
    });
    if (!result) kit::destroy(self.services(), mapping);
    return result;
}

cistern_status unmap_for_all(Provider &self, void *address, size_t size) noexcept {
    return self.run_on_pages({can_lapse, "unmap a page of", size}, [&] {
        // The pool has no events for what has been queued since a reset.
        if (!self.facts().reset_takes_pages && self.check_own_context().outcome == Outcome::reset) {
            // With either of these, there is no work.
            CISTERN_GPU_TRY(fence(self).ignoring(Outcome::reset).ignoring(Outcome::no_context));
        }
        const std::lock_guard lock{self.mappings().lock};
        const Result result = self.driver().unmap(address, size);
        if (result) kit::destroy(self.services(), self.mappings().remove(address));
        return result;
    });
}

constinit const cistern_peer_ops peer_ops{sizeof peer_ops, op<allow_peer>};

}  // namespace cistern::gpu
