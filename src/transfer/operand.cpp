#include "src/transfer/operand.hpp"

#include "src/core/base/locks.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/provider/provider_factory.hpp"
#include "src/transfer/classify.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::core {
namespace {

Operand held_by(cistern_memory_kind kind, ProviderReference provider) {
    cistern_provider *borrowed = provider.get();
    return {kind, borrowed, std::move(provider)};
}

// How well a provider serves for memory of its driver on some device.
enum class Match { reset, stack_elsewhere, observer, elsewhere, exact };

Match fit_of(const cistern_provider &provider, int32_t device) {
    if (lowest(provider).is_known_reset) return Match::reset;
    if (provider.is_observer) return Match::observer;
    if (device < 0 || device == provider.info.device) return Match::exact;
    return provider.upstreams.empty() ? Match::elsewhere : Match::stack_elsewhere;
}

ProviderReference fittest_provider(const Classification &memory) {
    const std::lock_guard lock{locks::tables};
    cistern_provider *best = nullptr;
    for (cistern_provider *other = first_provider(); other != nullptr; other = other->next) {
        if (other->scope != memory.scope || other->inherited) continue;
        if (best == nullptr || fit_of(*other, memory.device) > fit_of(*best, memory.device))
            best = other;
    }
    if (best == nullptr)
        throw Error{CISTERN_UNAVAILABLE, "the provider that knew the memory has closed"};
    ++best->references;
    return ProviderReference{best};
}

// One like the model, on another device. A caller's context is tried first, since with some drivers
// it spans the devices and is all that knows the memory.
ProviderReference create_on(int32_t device, const cistern_provider &model) {
    Spec spec = model.recipe.spec;
    spec.device = device;
    spec.sub_device = -1;
    // Left to the provider, the kind might cost a trial of managed memory.
    if (!spec.settings.contains("memory") && model.info.kind > CISTERN_MEMORY_PINNED)
        spec.settings["memory"] = "device";
    cistern_provider_setup setup = model.recipe.setup;
    setup.device = nullptr;
    try {
        return create_provider(spec, &setup);
    } catch (const Error &error) {
        if (setup.context == nullptr || error.status != CISTERN_INVALID_ARGUMENT) throw;
    }
    setup.context = nullptr;
    return create_provider(spec, &setup);
}

// Where no open provider is on the memory's device, one is made for the occasion.
Operand inspect_foreign(const void *ptr) {
    const Classification memory = classify_foreign(ptr);
    if (memory.scope == nullptr) return {};
    ProviderReference provider = fittest_provider(memory);
    if (check_reset(*provider) == CISTERN_UNAVAILABLE) {
        notice_all_resets();
        provider = as_of_now(without_fallback(*fittest_provider(memory)));
    }
    if (fit_of(*provider, memory.device) != Match::exact) {
        ProviderReference made = create_on(memory.device, *provider);
        if (share_driver(*made, *provider) || provider->is_observer) provider = std::move(made);
    }
    return held_by(memory.kind, std::move(provider));
}

}  // namespace

Operand inspect(const void *ptr, size_t size, const char *function, const char *argument) {
    if (ptr == nullptr) check(fail_null(function, argument));
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    cistern_block_info block{};
    const Ownership ownership = locate_since_reset(ptr, block, Resets::ask_driver);
    if (ownership == Ownership::idle) check(refuse_pointer(ptr, function));
    const bool is_in_block = ownership != Ownership::foreign;
    const size_t room =
        is_in_block ? reinterpret_cast<uintptr_t>(block.base) + block.size - address : 0 - address;
    if (size > room) {
        check(fail(CISTERN_INVALID_ARGUMENT, "%s: %zu bytes at %s (%p) run %zu past the end of %s",
                   function, size, argument, ptr, size - room,
                   is_in_block ? "its block" : "the address space"));
    }
    ExclusiveAccess::Use use;
    if (ownership == Ownership::live && block.kind == CISTERN_MEMORY_DEVICE)
        use = block.pool->access.use();
    if (use != nullptr || (ownership == Ownership::live && block.pool->mode == PoolMode::exclusive))
        check(block.pool->access.admit_access(function));
    if (ownership == Ownership::foreign || block.kind == CISTERN_MEMORY_HOST) {
        auto [registrar, uniform_bytes] = find_registered(ptr, size);
        if (registrar == nullptr) return is_in_block ? Operand{} : inspect_foreign(ptr);
        Operand operand = held_by(CISTERN_MEMORY_PINNED, std::move(registrar));
        if (uniform_bytes < size) operand.uniform_bytes = uniform_bytes;
        return operand;
    }
    check(check_usable(*block.pool->provider));
    return {.kind = block.kind, .provider = block.pool->provider.get(), .use = std::move(use)};
}

}  // namespace cistern::core
