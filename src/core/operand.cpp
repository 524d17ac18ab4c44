#include "src/core/operand.hpp"

#include "src/core/block.hpp"

namespace cistern::core {
namespace {

struct Answer {
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
    int32_t device = -1;
};

Answer ask(const cistern_provider &provider, const void *ptr) {
    Answer answer;
    check(provider.classification.classify(provider.state, ptr, &answer.kind, &answer.device));
    return answer;
}

Operand classify_foreign(const void *ptr) {
    Operand operand;
    for (ProviderReference &provider : classifying_providers()) {
        const Answer answer = ask(*provider, ptr);
        if (answer.kind == CISTERN_MEMORY_UNKNOWN || answer.kind == CISTERN_MEMORY_HOST) continue;
        // Any provider of the driver can copy it, but the device's own needs no other context.
        const bool best = answer.device < 0 || answer.device == provider->info.device;
        operand = {answer.kind, provider.get(), std::move(provider)};
        if (best) break;
    }
    return operand;
}

}  // namespace

Operand inspect(const void *ptr, size_t size, const char *function, const char *argument) {
    if (ptr == nullptr) check(fail_null(function, argument));
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    cistern_block_info block{};
    const Place place = locate(ptr, block);
    if (place == Place::idle) check(refuse_pointer(ptr, function));
    const size_t room = place == Place::live
                            ? reinterpret_cast<uintptr_t>(block.base) + block.size - address
                            : UINTPTR_MAX - address;
    if (size > room) {
        check(fail(CISTERN_INVALID_ARGUMENT, "%s: %zu bytes at %s (%p) run %zu past the end of %s",
                   function, size, argument, ptr, size - room,
                   place == Place::live ? "its block" : "the address space"));
    }
    if (place == Place::foreign) return classify_foreign(ptr);
    if (block.kind == CISTERN_MEMORY_HOST) return {};
    check(check_usable(*block.pool->provider));
    return {block.kind, block.pool->provider.get(), nullptr};
}

bool knows(const cistern_provider &provider, const void *ptr) {
    return is_present(provider.classification) && ask(provider, ptr).kind != CISTERN_MEMORY_UNKNOWN;
}

}  // namespace cistern::core
