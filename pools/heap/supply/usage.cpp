#include "pools/heap/supply/usage.hpp"

namespace cistern::heap {

Usage usage(const Locked & /*locked*/, const Parts &parts) {
    size_t cached_blocks = 0;
    size_t cached_bytes = 0;
    parts.caches.count(cached_blocks, cached_bytes);
    // A block that moves between running threads' caches may be counted in both.
    const auto less = [](size_t whole, size_t part) { return whole - std::min(whole, part); };
    return {less(parts.large.count() + parts.slabs.taken_blocks(),
                 cached_blocks + parts.pending.small_blocks()),
            less(parts.large.bytes() + parts.slabs.taken_bytes(),
                 cached_bytes + parts.pending.small_bytes()),
            cached_bytes};
}

cistern_status refuse_size(const Locked &locked, const Parts &parts, size_t size) {
    const size_t most = parts.config.largest_block_bytes();
    const cistern_services &services = parts.config.services;
    if (size <= most) {
        services.fail(CISTERN_OUT_OF_MEMORY, "no address space has room for that alignment");
    } else {
        services.fail(CISTERN_OUT_OF_MEMORY, "that is more than %s of %s",
                      most == parts.config.limit_bytes() ? "the limit" : "the total",
                      kit::SizeText{most}.c_str());
    }
    return explain(locked, parts, CISTERN_OUT_OF_MEMORY, size);
}

cistern_status explain(const Locked &locked, const Parts &parts, cistern_status status,
                       size_t size) {
    using kit::SizeText;
    const cistern_services &services = parts.config.services;
    if (status != CISTERN_OUT_OF_MEMORY) {
        return services.fail(status, "%s: cannot allocate %s: %s", parts.config.info.name,
                             SizeText{size}.c_str(), services.last_error());
    }
    size_t waiting_bytes = parts.pending.bytes();
    size_t largest_bytes = 0;
    for (const Lane *lane : parts.lanes.all()) {
        waiting_bytes += pending_bytes(*lane);
        lane->bins.visit_largest_first([&](const Span *span) {
            largest_bytes = std::max(largest_bytes, span->size);
            return true;
        });
    }
    const Usage now = usage(locked, parts);
    const size_t held_bytes = parts.config.held_bytes();
    const size_t idle_bytes =
        held_bytes - std::min(held_bytes, now.live_bytes + now.cached_bytes + waiting_bytes);
    return services.fail(
        status,
        "%s: cannot allocate %s: %s live in %zu block%s, %s cached, %s pending, %s "
        "idle (largest free %s); %s",
        parts.config.info.name, SizeText{size}.c_str(), SizeText{now.live_bytes}.c_str(),
        now.live_blocks, now.live_blocks == 1 ? "" : "s", SizeText{now.cached_bytes}.c_str(),
        SizeText{waiting_bytes}.c_str(), SizeText{idle_bytes}.c_str(),
        SizeText{largest_bytes}.c_str(), services.last_error());
}

}  // namespace cistern::heap
