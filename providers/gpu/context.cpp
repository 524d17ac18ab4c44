// A provider's context, and that of a stream.
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {

Result Provider::context_of(void *stream, void *&context) noexcept {
    if (is_legacy(stream) || is_per_thread(stream))
        return vendor_.has_default_streams ? own_context(context) : no_default_stream;
    const Result asked =
        in_context_if_asked([&] { return driver_.stream_context(stream, context); });
    // A stream whose capture is spoiled does not say.
    return asked.outcome == Outcome::capturing ? own_context(context) : asked;
}

// Threads that race here each take a reference, and all but one give it back. A lock could be
// left held in a forked child.
Result Provider::own_context(void *&context) noexcept {
    context = context_.load(std::memory_order_acquire);
    if (context != nullptr) return {};
    return relaxed([&] {
        CISTERN_GPU_TRY(driver_.retain_context(context));
        const Result identified = remember_id_of(context);
        void *none = nullptr;
        if (!identified || !context_.compare_exchange_strong(none, context))
            insist([&] { return driver_.release_context(); });
        return identified;
    });
}

Result Provider::remember_id_of(void *context) noexcept {
    uint64_t id = 0;
    const Result result = driver_.context_id(context, id);
    if (result) context_id_.store(id, std::memory_order_relaxed);
    return result;
}

}  // namespace cistern::gpu
