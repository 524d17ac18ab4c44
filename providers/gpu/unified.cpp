// The choice that CISTERN_UNIFIED_MEMORY makes for a pool that names no kind of memory.
#include "providers/gpu/provider.hpp"
#include "src/support/try.hpp"

namespace cistern::gpu {
namespace {

// A word for each device that has been decided: its key, then a bit that is set for managed memory.
constinit std::array<std::atomic<uint64_t>, 256> choices{};

// The stored word; else `word`, which is stored unless it is 0.
uint64_t stored_choice(uint64_t key, uint64_t word) noexcept {
    for (std::atomic<uint64_t> &slot : choices) {
        uint64_t found = 0;
        if (slot.compare_exchange_strong(found, word)) break;
        if (found >> 1 == key) return found;
    }
    return word;
}

}  // namespace

cistern_status Provider::choose_default_kind() noexcept {
    constexpr unsigned device_bits = 8;
    const uint64_t key = (reinterpret_cast<uintptr_t>(driver_identity()) << device_bits) +
                         static_cast<uint64_t>(device_);
    uint64_t choice = stored_choice(key, 0);
    if (choice == 0) {
        int wanted = 0;
        CISTERN_TRY(services_.boolean_variable("CISTERN_UNIFIED_MEMORY", &wanted));
        const cistern_status status = wanted != 0 ? try_managed_memory() : CISTERN_OK;
        if (status == CISTERN_UNSUPPORTED) {
            services_.log(CISTERN_LOG_WARNING,
                          "CISTERN_UNIFIED_MEMORY is set, but %s device %d uses device memory: %s",
                          vendor_.title, device_, services_.last_error());
        } else if (status != CISTERN_OK) {
            return status;
        }
        choice = stored_choice(key, key << 1 | (wanted != 0 && status == CISTERN_OK ? 1 : 0));
    }
    kind_ = (choice & 1) != 0 ? CISTERN_MEMORY_MANAGED : CISTERN_MEMORY_DEVICE;
    return CISTERN_OK;
}

// Some drivers offer managed memory and then refuse it, so only an allocation tells.
cistern_status Provider::try_managed_memory() noexcept {
    CISTERN_TRY(check_managed_memory());
    return run_on_device({Action::Kind::needs_driver, "allocate managed memory"}, [&] {
        void *ptr = nullptr;
        const Result result = driver_.alloc(CISTERN_MEMORY_MANAGED, vendor_.alignment_bytes, ptr);
        if (result) insist([&] { return driver_.free(CISTERN_MEMORY_MANAGED, ptr); });
        return result;
    });
}

}  // namespace cistern::gpu
