#include "src/core/services.hpp"

#include "src/core/block.hpp"
#include "src/core/bookkeeping.hpp"
#include "src/core/brackets.hpp"
#include "src/core/held.hpp"
#include "src/core/locks.hpp"
#include "src/core/log.hpp"
#include "src/core/options.hpp"
#include "src/core/pool.hpp"
#include "src/core/pressure.hpp"
#include "src/core/runtime.hpp"
#include "src/platform/capacity.hpp"
#include "src/platform/library.hpp"
#include "src/platform/memory.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

void host_capacity(size_t *total_bytes, size_t *available_bytes) {
    const platform::Capacity capacity = platform::read_capacity();
    *total_bytes = capacity.total_bytes;
    *available_bytes = capacity.available_bytes;
}

cistern_status insert_with_kind(cistern_pool *owner, void *base, size_t size, void *cookie,
                                const cistern_range **range) {
    return range_insert(owner, *owner->provider, kind_at(*owner->provider, base), base, size,
                        cookie, range);
}

cistern_status locate_device(const char *spec, char *address) {
    cistern_provider *created = nullptr;
    const cistern_status status = cistern_provider_create(spec, nullptr, &created);
    if (status != CISTERN_OK) return status;
    const ProviderReference provider{created};
    (void)std::snprintf(address, CISTERN_PCI_ADDRESS_BYTES, "%s", provider->info.pci_address);
    if (*address != '\0') return CISTERN_OK;
    return fail(CISTERN_UNSUPPORTED, "%s has no PCI address that it can tell", provider->info.name);
}

int is_pinned(const cistern_pool *owner, const void *base, size_t size) {
    return owner->regions.is_pinned(reinterpret_cast<uintptr_t>(base), size) ? 1 : 0;
}

int has_library(const char *start) {
    const std::lock_guard lock{locks::loader};
    return platform::has_library(start) ? 1 : 0;
}

constexpr cistern_services make_services(void (*fence_threads)()) {
    return {
        .struct_size = sizeof(cistern_services),
        .fail = fail,
        .last_error = cistern_last_error,
        .log = log,
        .option_text = option_text,
        .option_number = option_number,
        .boolean_variable = boolean_variable,
        .bookkeeping_alloc = bookkeeping_alloc,
        .bookkeeping_free = bookkeeping_free,
        .host_capacity = host_capacity,
        .locate_device = locate_device,
        .segment_alloc = segment_alloc,
        .segment_free = segment_free,
        .page_create = page_create,
        .page_release = page_release,
        .held_bytes = held_bytes,
        .room_bytes = room_bytes,
        .is_pinned = is_pinned,
        .count_moved_page = [](cistern_pool *owner) { ++owner->moved_pages; },
        .range_insert = insert_with_kind,
        .range_remove = range_remove,
        .range_find = find_own_range,
        .wait_for_queries = wait_for_queries,
        .fence_threads = fence_threads,
        .precede_fork_handlers = precede_fork_handlers,
        .borrow_stream = borrow_stream,
        .has_library = has_library,
        .is_patient = is_patient,
        .address_limit_bytes = platform::address_limit_bytes,
    };
}

constexpr cistern_services with_fence = make_services(platform::fence_threads);
constexpr cistern_services without_fence = make_services(nullptr);

}  // namespace

const cistern_services &services() {
    return can_fence_threads ? with_fence : without_fence;
}

}  // namespace cistern::core
