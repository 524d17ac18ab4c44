// Where memory is and who can reach it: classification, hints, registration and peers.
#include <mutex>

#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

const void *scope(void *provider) noexcept {
    const Provider &self = Provider::from(provider);
    const void *own = self.driver().scope();
    return own != nullptr ? own : reinterpret_cast<const void *>(self.driver_identity());
}

// A driver that is not running has no memory.
cistern_status classify(void *provider, const void *ptr, cistern_memory_kind *kind,
                        int32_t *device) noexcept {
    Provider &self = Provider::from(provider);
    *kind = CISTERN_MEMORY_UNKNOWN;
    *device = -1;
    return self.run({needs_driver, "classify a pointer"}, [&] {
        const Result result = self.driver().classify(ptr, *kind, *device);
        if (result) self.watch_driver();
        const bool is_absent = result.outcome == Outcome::not_initialized ||
                               result.outcome == Outcome::no_driver ||
                               result.outcome == Outcome::no_device;
        return is_absent ? Result{} : result;
    });
}

// The core has checked the arguments, so what the driver calls invalid it merely cannot do.
Result as_hint(Result result) noexcept {
    if (result.outcome == Outcome::invalid) result.outcome = Outcome::declined;
    return result;
}

cistern_status prefetch(void *provider, const void *ptr, size_t size, int32_t device,
                        void *stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_stream({needs_driver, "prefetch", size}, stream, [&] {
        return as_hint(self.driver().prefetch(ptr, size, device, stream));
    });
}

cistern_status advise(void *provider, const void *ptr, size_t size, cistern_advice advice,
                      int32_t device) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({needs_driver, "advise on", size}, [&] {
        return as_hint(self.driver().advise(ptr, size, advice, device));
    });
}

cistern_status pin(void *provider, void *ptr, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({needs_driver, "pin", size},
                              [&] { return self.driver().pin(ptr, size); });
}

cistern_status unpin(void *provider, void *ptr, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({can_lapse, "unpin", size}, [&] { return self.driver().unpin(ptr); });
}

// After a failure the peer may keep what access it got, and trying again is harmless.
Result admit(Provider &self, int peer) noexcept {
    Driver &driver = self.driver();
    Mappings &mappings = self.mappings();
    const auto bit = static_cast<size_t>(peer);
    const std::lock_guard lock{mappings.lock};
    if (mappings.peers[bit]) return {};
    Result result;
    if (!mappings.enabled_peers[bit]) {
        void *context = nullptr;
        result = self.own_context(context).then([&] { return driver.enable_peer(peer, context); });
        if (!result) return result;
        mappings.enabled_peers[bit] = true;
    }
    mappings.visit_all([&](const Mappings::Mapping *mapping) {
        result = driver.grant_access(mapping->address, mapping->size, peer);
        return static_cast<bool>(result);
    });
    mappings.peers[bit] = static_cast<bool>(result);
    return result;
}

cistern_status allow_peer(void *provider, int32_t peer) noexcept {
    Provider &self = Provider::from(provider);
    if (self.kind() != CISTERN_MEMORY_DEVICE) return CISTERN_OK;
    bool can_reach = false;
    const cistern_status status = self.run({needs_driver, "ask about peer access"}, [&] {
        return self.driver().can_reach(peer, self.device(), can_reach);
    });
    if (status != CISTERN_OK) return status;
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

constinit const cistern_classification_ops classification_ops{sizeof classification_ops, classify,
                                                              scope};
constinit const cistern_hint_ops hint_ops{sizeof hint_ops, prefetch, advise};
constinit const cistern_registration_ops registration_ops{sizeof registration_ops, pin, unpin};
constinit const cistern_peer_ops peer_ops{sizeof peer_ops, allow_peer};

}  // namespace cistern::gpu
