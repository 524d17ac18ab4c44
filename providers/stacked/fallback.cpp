#include "providers/stacked/fallback.hpp"

#include <cistern/plugin/kit.hpp>
#include <mutex>

namespace cistern::stacked {
namespace {

// One allocation from the second provider. They are few, and slow to make, so a list serves.
struct Spill {
    uintptr_t base;
    size_t size;
    Spill *next;
};

struct Fallback {
    const cistern_services &services;
    const cistern_upstream &first;
    const cistern_upstream &second;
    kit::Lock lock{};
    Spill *spills = nullptr;

    static Fallback &from(void *provider) { return *static_cast<Fallback *>(provider); }

    // The link to the spill around ptr, or the list's end. The caller holds the lock.
    Spill *&link_to(const void *ptr) {
        Spill **link = &spills;
        while (*link != nullptr &&
               reinterpret_cast<uintptr_t>(ptr) - (*link)->base >= (*link)->size)
            link = &(*link)->next;
        return *link;
    }

    void add(Spill *spill) {
        const std::lock_guard guard{lock};
        spill->next = std::exchange(spills, spill);
    }

    Spill *remove(const void *ptr) {
        const std::lock_guard guard{lock};
        Spill *&link = link_to(ptr);
        return link == nullptr ? nullptr : std::exchange(link, link->next);
    }
};

cistern_status create(const cistern_provider_args *args, void **provider) {
    *provider = kit::create<Fallback>(*args->services, *args->services, args->upstream[0],
                                      args->upstream[1]);
    return *provider == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
}

void destroy(void *provider) {
    Fallback &self = Fallback::from(provider);
    while (self.spills != nullptr)
        kit::destroy(self.services, std::exchange(self.spills, self.spills->next));
    kit::destroy(self.services, &self);
}

cistern_status describe(void *, cistern_provider_info *) {
    return CISTERN_OK;
}

cistern_status alloc(void *provider, size_t size, void **ptr) {
    const cistern_upstream &first = Fallback::from(provider).first;
    return first.ops->alloc(first.provider, size, ptr);
}

cistern_status alloc_spill(void *provider, size_t size, void **ptr) {
    Fallback &self = Fallback::from(provider);
    auto *spill = kit::create<Spill>(self.services);
    if (spill == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status = self.second.ops->alloc(self.second.provider, size, ptr);
    if (status != CISTERN_OK) {
        kit::destroy(self.services, spill);
        return status;
    }
    *spill = {reinterpret_cast<uintptr_t>(*ptr), size, nullptr};
    self.add(spill);
    self.services.log(CISTERN_LOG_WARNING, "%s is full, so the pool falls back on %s memory",
                      self.first.info->name,
                      self.second.info->kind == CISTERN_MEMORY_PINNED ? "pinned" : "managed");
    return CISTERN_OK;
}

// The driver may hand the addresses out again at once, so the list lets go first.
cistern_status free(void *provider, void *ptr, size_t size) {
    Fallback &self = Fallback::from(provider);
    Spill *spill = self.remove(ptr);
    const cistern_upstream &source = spill == nullptr ? self.first : self.second;
    const cistern_status status = source.ops->free(source.provider, ptr, size);
    if (status != CISTERN_OK && spill != nullptr) {
        self.add(spill);
    } else {
        kit::destroy(self.services, spill);
    }
    return status;
}

cistern_memory_kind kind_at(void *provider, const void *ptr) {
    Fallback &self = Fallback::from(provider);
    const std::lock_guard guard{self.lock};
    return (self.link_to(ptr) == nullptr ? self.first : self.second).info->kind;
}

constexpr cistern_fallback_ops spill_ops{sizeof spill_ops, alloc_spill, kind_at};

cistern_status get_group(void *, cistern_feature feature, const void **ops) {
    *ops = feature == CISTERN_FEATURE_FALLBACK ? &spill_ops : nullptr;
    return CISTERN_OK;
}

}  // namespace

constinit const cistern_provider_ops fallback_ops{
    .struct_size = sizeof fallback_ops,
    .options = nullptr,
    .option_count = 0,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .alloc = alloc,
    .free = free,
    .get_group = get_group,
    .available = nullptr,
};

}  // namespace cistern::stacked
