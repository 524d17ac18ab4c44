// Where memory is and who can reach it: classification, hints and registration.
#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

const void *scope(Provider &self) noexcept {
    const void *own = self.driver().scope();
    return own != nullptr ? own : reinterpret_cast<const void *>(self.driver_identity());
}

// A driver that is not running has no memory.
cistern_status classify(Provider &self, const void *ptr, cistern_memory_kind *kind,
                        int32_t *device) noexcept {
    *kind = CISTERN_MEMORY_UNKNOWN;
    *device = -1;
    return self.run_despite_reset({needs_driver, "classify a pointer"}, [&] {
        const Result result = self.driver().classify(ptr, *kind, *device);
        if (result) self.watch_driver();
        return result.ignoring(Outcome::not_initialized)
            .ignoring(Outcome::no_driver)
            .ignoring(Outcome::no_device);
    });
}

// The core has checked the arguments, so what the driver calls invalid it merely cannot do.
Result as_hint(Result result) noexcept {
    return result.recast(Outcome::invalid, Outcome::declined);
}

cistern_status prefetch(Provider &self, const void *ptr, size_t size, int32_t device,
                        void *stream) noexcept {
    return self.run_on_stream({needs_driver, "prefetch", size}, stream, [&] {
        return as_hint(self.driver().prefetch(ptr, size, device, stream));
    });
}

cistern_status advise(Provider &self, const void *ptr, size_t size, cistern_advice advice,
                      int32_t device) noexcept {
    return self.run_on_device({needs_driver, "advise on", size}, [&] {
        return as_hint(self.driver().advise(ptr, size, advice, device));
    });
}

cistern_status pin(Provider &self, void *ptr, size_t size) noexcept {
    return self.run_on_device({needs_driver, "pin", size},
                              [&] { return self.driver().pin(ptr, size); });
}

cistern_status unpin(Provider &self, void *ptr, size_t size) noexcept {
    return self.run_on_memory({can_lapse, "unpin", size}, ptr,
                              [&] { return self.driver().unpin(ptr); });
}

}  // namespace

constinit const cistern_classification_ops classification_ops{sizeof classification_ops,
                                                              op<classify>, op<scope>};
constinit const cistern_hint_ops hint_ops{sizeof hint_ops, op<prefetch>, op<advise>};
constinit const cistern_registration_ops registration_ops{sizeof registration_ops, op<pin>,
                                                          op<unpin>};

}  // namespace cistern::gpu
