// The provider with no pool in between. A pool trusts it, so its faults would otherwise show only
// as a crash somewhere else.
#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

// A pool plugin that does nothing but keep what the core hands to a pool.
cistern_pool_args latest_args;

constexpr cistern_pool_ops probe_ops = [] {
    cistern_pool_ops ops{};
    ops.struct_size = sizeof ops;
    ops.create = [](const cistern_pool_args *args, void **pool) {
        *pool = &(latest_args = *args);
        return CISTERN_OK;
    };
    ops.destroy = [](void *) {};
    ops.alloc = [](void *, void *, size_t, size_t, void **) { return CISTERN_UNSUPPORTED; };
    ops.free = [](void *, void *, const cistern_range *, void *) { return CISTERN_UNSUPPORTED; };
    ops.query = [](void *, const cistern_range *range, const void *, void **base, size_t *size) {
        *base = range->base;
        *size = range->size;
        return CISTERN_OK;
    };
    ops.count = [](void *, size_t *blocks, size_t *bytes) { *blocks = *bytes = 0; };
    ops.reset = [](void *) { return CISTERN_OK; };
    return ops;
}();

constexpr cistern_plugin probe_plugin{sizeof probe_plugin, CISTERN_PLUGIN_ABI_VERSION,
                                      "cistern_check_probe", nullptr, &probe_ops};

cistern_pool_args open_probe(const Trial &trial) {
    must(cistern_plugin_register(&probe_plugin), "register a pool");
    cistern_pool *pool = nullptr;
    must(cistern_pool_create(trial.provider(), "pool=cistern_check_probe,backing=stable", &pool),
         "create a second pool on the provider");
    return latest_args;
}

}  // namespace

void check_segments(Trial &trial) {
    const cistern_pool_args probe = open_probe(trial);
    const size_t alignment = probe.provider_info->alignment_bytes;
    std::map<void *, size_t> segments;
    for (const size_t wanted : {size_t{1}, size_t{1}, 5 * kib, 70 * kib, 3 * mib}) {
        const size_t size = kit::align_up(trial.fitted(wanted, 8), alignment);
        void *segment = nullptr;
        const cistern_status status =
            probe.services->segment_alloc(probe.owner, size, CISTERN_SOURCE_OWN, &segment);
        if (status == CISTERN_OUT_OF_MEMORY && !segments.empty()) break;
        trial.must_allocate(status, size);
        for (const auto &[other, other_size] : segments) {
            expect(address_of(segment) - address_of(other) >= other_size &&
                       address_of(other) - address_of(segment) >= size,
                   "the provider's allocations at %p and %p overlap", other, segment);
        }
        segments.emplace(segment, size);
    }
    for (const auto &[segment, size] : segments) {
        must(probe.services->segment_free(probe.owner, segment, size), "free an allocation");
    }
    must(cistern_pool_close(probe.owner), "close a pool");
}

void check_pages(Trial &trial) {
    trial.needs(CISTERN_FEATURE_VIRTUAL_MEMORY);
    const size_t size = trial.info().granularity_bytes;
    trial.needs_room(size);
    const cistern_pool_args probe = open_probe(trial);
    if (probe.virtual_memory == nullptr) {
        must(cistern_pool_close(probe.owner), "close a pool");
        skip("a shareable pool on this provider takes plain allocations");
    }
    const cistern_services &services = *probe.services;
    const cistern_virtual_memory_ops &ops = *probe.virtual_memory;
    void *const provider = probe.virtual_memory_provider;

    void *first = nullptr;
    must(ops.reserve(provider, 2 * size, &first), "reserve addresses");
    expect(address_of(first) % size == 0,
           "the reservation at %p is not aligned to the granularity of %zu", first, size);
    void *const second = static_cast<char *>(first) + size;
    const cistern_range *range = nullptr;
    must(services.range_insert(probe.owner, first, 2 * size, nullptr, &range), "add a range");
    cistern_page page = 0;
    trial.must_allocate(services.page_create(probe.owner, size, &page), size);

    const size_t painted = std::min(size, 2 * mib);
    must(ops.map(provider, first, page, size), "map a page");
    trial.paint(first, painted, 1);
    trial.expect_paint(first, painted, 1, "in a mapped page");
    if ((probe.provider_info->flags & CISTERN_PROVIDER_ALIASES_PAGES) != 0) {
        must(ops.map(provider, second, page, size), "map a page twice, as the provider declares");
        trial.expect_paint(second, painted, 1, "at its page's second address");
        must(ops.unmap(provider, second, page, size), "unmap a page");
        must(ops.unmap(provider, first, page, size), "unmap a page");
        must(ops.map(provider, first, page, size), "map a page again");
        trial.expect_paint(first, painted, 1, "while its page was unmapped");
    }
    must(ops.unmap(provider, first, page, size), "unmap a page");
    must(services.page_release(probe.owner, page, size), "release a page");
    services.range_remove(range);
    must(ops.unreserve(provider, first, 2 * size), "give back addresses");
    must(cistern_pool_close(probe.owner), "close a pool");
}

}  // namespace cistern::cli
