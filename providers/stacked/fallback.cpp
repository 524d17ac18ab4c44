#include "providers/stacked/fallback.hpp"

#include <cistern/plugin/kit.hpp>
#include <mutex>

#include "src/support/bind.hpp"
#include "src/support/list.hpp"

namespace cistern::stacked {
namespace {

using support::op;

// One allocation from the second provider. They are few, and slow to make, so a list serves.
struct Spill {
    uintptr_t base;
    size_t size;
    Spill *previous = nullptr;
    Spill *next = nullptr;
};

class Fallback {
public:
    explicit Fallback(const cistern_provider_args &args)
        : services_{*args.services}, first_{args.upstream[0]}, second_{args.upstream[1]} {}

    void destroy() {
        while (Spill *spill = spills_.pop()) kit::destroy(services_, spill);
        kit::destroy(services_, this);
    }

    cistern_status alloc(size_t size, void **ptr) {
        return first_.ops->alloc(first_.provider, size, ptr);
    }

    cistern_status alloc_spill(size_t size, void **ptr) {
        auto *spill = kit::create<Spill>(services_);
        if (spill == nullptr) return CISTERN_OUT_OF_MEMORY;
        const cistern_status status = second_.ops->alloc(second_.provider, size, ptr);
        if (status != CISTERN_OK) {
            kit::destroy(services_, spill);
            return status;
        }
        *spill = {reinterpret_cast<uintptr_t>(*ptr), size};
        add(spill);
        services_.log(CISTERN_LOG_WARNING, "%s is full, so the pool falls back on %s memory",
                      first_.info->name,
                      second_.info->kind == CISTERN_MEMORY_PINNED ? "pinned" : "managed");
        return CISTERN_OK;
    }

    // The driver may hand the addresses out again at once, so the list lets go first.
    cistern_status free(void *ptr, size_t size) {
        Spill *spill = remove(ptr);
        if (spill == nullptr) return first_.ops->free(first_.provider, ptr, size);
        const cistern_status status = second_.ops->free(second_.provider, ptr, size);
        status == CISTERN_OK ? kit::destroy(services_, spill) : add(spill);
        return status;
    }

    cistern_memory_kind kind_at(const void *ptr) {
        const std::lock_guard lock{lock_};
        return (around(ptr) == nullptr ? first_ : second_).info->kind;
    }

private:
    // Null if there is none. The caller holds the lock.
    Spill *around(const void *ptr) const {
        for (Spill *spill : spills_) {
            if (reinterpret_cast<uintptr_t>(ptr) - spill->base < spill->size) return spill;
        }
        return nullptr;
    }

    void add(Spill *spill) {
        const std::lock_guard lock{lock_};
        spills_.push(spill);
    }

    Spill *remove(const void *ptr) {
        const std::lock_guard lock{lock_};
        Spill *spill = around(ptr);
        if (spill != nullptr) spills_.remove(spill);
        return spill;
    }

    const cistern_services &services_;
    const cistern_upstream &first_;
    const cistern_upstream &second_;
    kit::Lock lock_;
    support::List<Spill> spills_;
};

cistern_status create(const cistern_provider_args *args, void **provider) {
    *provider = kit::create<Fallback>(*args->services, *args);
    return *provider == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
}

constexpr cistern_fallback_ops spill_ops{sizeof spill_ops, op<&Fallback::alloc_spill>,
                                         op<&Fallback::kind_at>};

cistern_status get_group(void *, cistern_feature feature, const void **ops) {
    *ops = feature == CISTERN_FEATURE_FALLBACK ? &spill_ops : nullptr;
    return CISTERN_OK;
}

}  // namespace

constinit const cistern_provider_ops fallback_ops{
    .struct_size = sizeof fallback_ops,
    .create = create,
    .destroy = op<&Fallback::destroy>,
    .describe = [](void *, cistern_provider_info *) { return CISTERN_OK; },
    .alloc = op<&Fallback::alloc>,
    .free = op<&Fallback::free>,
    .get_group = get_group,
};

}  // namespace cistern::stacked
