#include "src/transfer/host_registration.hpp"

#include <map>

#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/pool/pool.hpp"

namespace cistern::core {
namespace {

struct Registration {
    size_t size;
    cistern_provider *provider;  // it holds a reference
    bool is_changing;            // its driver is being called
    cistern_block_info block;    // that it is in; its pool is null if there is none
};

using Registrations = std::map<uintptr_t, Registration>;

// Guarded by locks::tables, and never destroyed.
constinit Registrations *registrations = nullptr;
constinit std::atomic<size_t> registration_count{0};

// The lowest one.
Registrations::iterator find_overlap(uintptr_t base, size_t size) {
    const auto next = registrations->upper_bound(base);
    if (next != registrations->begin()) {
        const auto before = std::prev(next);
        if (base - before->first < before->second.size) return before;
    }
    return next != registrations->end() && next->first - base < size ? next : registrations->end();
}

Registrations::iterator add(cistern_provider &provider, void *ptr, size_t size,
                            const cistern_block_info &block) {
    const auto base = reinterpret_cast<uintptr_t>(ptr);
    const std::lock_guard lock{locks::tables};
    if (registrations == nullptr) registrations = new Registrations;
    if (const auto other = find_overlap(base, size); other != registrations->end()) {
        check(fail(CISTERN_BUSY,
                   "cistern_host_register: the %zu bytes at %p overlap the %zu that are registered "
                   "at %p",
                   size, ptr, other->second.size, reinterpret_cast<void *>(other->first)));
    }
    const auto added =
        registrations->emplace(base, Registration{size, &provider, true, block}).first;
    ++provider.references;
    ++registration_count;
    if (block.pool != nullptr)
        block.pool->extensions.filter().add(reinterpret_cast<uintptr_t>(block.base));
    return added;
}

Registrations::iterator claim(void *ptr) {
    const std::lock_guard lock{locks::tables};
    if (registrations != nullptr) {
        const auto found = registrations->find(reinterpret_cast<uintptr_t>(ptr));
        if (found != registrations->end() && !std::exchange(found->second.is_changing, true))
            return found;
    }
    check(fail(CISTERN_UNKNOWN_POINTER,
               "cistern_host_unregister: %p is not the start of a registered range", ptr));
    return {};
}

// Ends the change, and with it the registration unless it stands.
void settle(Registrations::iterator entry, bool stands) {
    ProviderReference released;
    const std::lock_guard lock{locks::tables};
    entry->second.is_changing = false;
    if (stands) return;
    released.reset(entry->second.provider);
    if (const cistern_block_info &block = entry->second.block; block.pool != nullptr)
        block.pool->extensions.filter().remove(reinterpret_cast<uintptr_t>(block.base));
    registrations->erase(entry);
    --registration_count;
}

}  // namespace

void pin_host(cistern_provider &provider, void *ptr, size_t size, const cistern_block_info &block,
              bool is_pinned) {
    const auto entry = add(provider, ptr, size, block);
    // Drivers differ in what they call this, and some count the second registration.
    const cistern_status status =
        is_pinned ? fail(CISTERN_BUSY, "cistern_host_register: %p is pinned already", ptr)
                  : provider.registration.pin(provider.registration.state, ptr, size);
    settle(entry, status == CISTERN_OK);
    check(status);
}

void unregister_host(void *ptr) {
    const auto entry = claim(ptr);
    const cistern_provider &provider = *entry->second.provider;
    const auto &ops = provider.registration;
    const cistern_status status =
        provider.inherited ? CISTERN_OK : ops.unpin(ops.state, ptr, entry->second.size);
    settle(entry, status != CISTERN_OK);
    check(status);
}

bool has_registrations() {
    return registration_count != 0;
}

cistern_status wait_for_registrar(const void *ptr, size_t size, void *stream) {
    const ProviderReference registrar = find_registered(ptr, size).registrar;
    if (registrar == nullptr || !is_present(registrar->streams)) return CISTERN_OK;
    const cistern_status status =
        registrar->streams.synchronize_stream(registrar->streams.state, stream);
    return status == CISTERN_INVALID_ARGUMENT && stream == nullptr ? CISTERN_OK : status;
}

Registered find_registered(const void *ptr, size_t size) {
    if (registration_count == 0) return {nullptr, size};
    const auto base = reinterpret_cast<uintptr_t>(ptr);
    std::unique_lock lock{locks::tables};
    const auto found = find_overlap(base, size);
    if (found == registrations->end()) return {nullptr, size};
    const auto &[start, registration] = *found;
    if (registration.is_changing || registration.provider->inherited) return {nullptr, size};
    ++registration.provider->references;
    ProviderReference registrar{registration.provider};
    const uintptr_t edge = start > base ? start : start + registration.size;
    lock.unlock();
    if (check_reset(*registrar) == CISTERN_UNAVAILABLE) return {nullptr, size};
    return {std::move(registrar), std::min(size, edge - base)};
}

std::vector<RegisteredRange> registrations_in(const cistern_pool *pool, const void *base,
                                              size_t size) {
    std::vector<RegisteredRange> found;
    if (registration_count == 0) return found;
    const auto first = reinterpret_cast<uintptr_t>(base);
    const std::lock_guard lock{locks::tables};
    for (auto next = registrations->lower_bound(first);
         next != registrations->end() && next->first - first < size; ++next) {
        const auto &[start, registration] = *next;
        if (registration.block.pool != pool) continue;
        found.push_back({reinterpret_cast<char *>(start), registration.size, nullptr});
        ++registration.provider->references;
        found.back().registrar.reset(registration.provider);
    }
    return found;
}

void end_registrations(const void *base, size_t size) {
    insist("memory stays registered", [&] {
        return guarded([&] {
            for (const RegisteredRange &range : registrations_in(nullptr, base, size))
                unregister_host(range.start);
        });
    });
}

}  // namespace cistern::core
