#include "src/core/operand.hpp"

#include "src/core/block.hpp"
#include "src/core/classify.hpp"
#include "src/core/registration.hpp"

namespace cistern::core {
namespace {

Operand held_by(cistern_memory_kind kind, ProviderReference provider) {
    if (provider == nullptr) return {};
    return {kind, provider.get(), std::move(provider)};
}

Operand inspect_foreign(const void *ptr) {
    const Classification found = classify_foreign(ptr);
    if (found.scope == nullptr) return {};
    Operand operand = held_by(found.kind, provider_in_scope(found.scope, found.device));
    if (operand.provider != nullptr) return operand;
    throw Error{CISTERN_UNAVAILABLE, "the provider that knew the memory has closed"};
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
    if (place == Place::foreign || block.kind == CISTERN_MEMORY_HOST) {
        Operand registered = held_by(CISTERN_MEMORY_PINNED, registrar_of(ptr));
        if (place == Place::live || registered.provider != nullptr) return registered;
        return inspect_foreign(ptr);
    }
    check(check_usable(*block.pool->provider));
    return {block.kind, block.pool->provider.get(), nullptr};
}

}  // namespace cistern::core
