// Where memory is and who can reach it: classification, hints and registration.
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
    return self.run_despite_reset({needs_driver, "classify a pointer"}, [&] {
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
    return self.run_on_memory({can_lapse, "unpin", size}, ptr,
                              [&] { return self.driver().unpin(ptr); });
}

}  // namespace

constinit const cistern_classification_ops classification_ops{sizeof classification_ops, classify,
                                                              scope};
constinit const cistern_hint_ops hint_ops{sizeof hint_ops, prefetch, advise};
constinit const cistern_registration_ops registration_ops{sizeof registration_ops, pin, unpin};

}  // namespace cistern::gpu
