// The table that plugins are given.
#include "src/core/alloc/brackets.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/pool/call_context.hpp"
#include "src/core/provider/provider_features.hpp"

#include "src/platform/capacity.hpp"
#include "src/platform/library.hpp"
#include "src/platform/memory.hpp"
#include "src/platform/process.hpp"

namespace cistern::assembly {
namespace {

using namespace core;

void host_capacity(size_t *total_bytes, size_t *available_bytes) {
    const platform::Capacity capacity = platform::read_capacity();
    *total_bytes = capacity.total_bytes;
    *available_bytes = capacity.available_bytes;
}

cistern_status insert_with_kind(cistern_pool *owner, void *base, size_t size, void *cookie,
                                const cistern_range **range) {
    return range_insert(owner, lowest(*owner->provider).is_known_reset,
                        kind_at(*owner->provider, base), base, size, cookie, range);
}

cistern_status locate_device(const char *spec, char *address) {
    cistern_provider *created = nullptr;
    CISTERN_TRY(cistern_provider_create(spec, nullptr, &created));
    const ProviderReference provider{created};
    (void)std::snprintf(address, CISTERN_PCI_ADDRESS_BYTES, "%s", provider->info.pci_address);
    if (*address != '\0') return CISTERN_OK;
    return fail(CISTERN_UNSUPPORTED, "%s has no PCI address that it can tell", provider->info.name);
}

int is_pinned(const cistern_pool *owner, const void *base, size_t size) {
    return owner->mappings.regions.is_pinned(reinterpret_cast<uintptr_t>(base), size) ? 1 : 0;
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
        .log = core::log,
        .option_text = option_text,
        .option_number = option_number,
        .boolean_variable = boolean_variable,
        .bookkeeping_alloc = bookkeeping_alloc,
        .bookkeeping_free = bookkeeping_free,
        .host_capacity = host_capacity,
        .locate_device = locate_device,
        .segment_alloc =
            [](cistern_pool *owner, size_t size, cistern_source source, void **ptr) {
                return owner->mappings.alloc_segment(size, source, ptr);
            },
        .segment_free = [](cistern_pool *owner, void *ptr,
                           size_t size) { return owner->mappings.free_segment(ptr, size); },
        .page_create = [](cistern_pool *owner, size_t size,
                          cistern_page *page) { return owner->mappings.create_page(size, page); },
        .page_release = [](cistern_pool *owner, cistern_page page,
                           size_t size) { return owner->mappings.release_page(page, size); },
        .held_bytes = [](const cistern_pool *owner) { return owner->accounting.held_bytes(); },
        .room_bytes = [](const cistern_pool *owner) { return room_bytes(*owner->provider); },
        .is_pinned = is_pinned,
        .count_moved_page = [](cistern_pool *owner) { owner->accounting.count_moved_page(); },
        .range_insert = insert_with_kind,
        .range_remove = range_remove,
        .range_find = find_own_range,
        .wait_for_queries = wait_for_queries,
        .fence_threads = fence_threads,
        .precede_fork_handlers = precede_fork_handlers,
        .borrow_stream = borrow_stream,
        .has_library = has_library,
        .is_patient = [] { return Patience::holds() && !ProviderCall::holds() ? 1 : 0; },
        .address_limit_bytes = platform::address_limit_bytes,
        .limit_bytes = [](const cistern_pool *owner) { return owner->accounting.limit_bytes(); },
        .page_move = [](cistern_pool *owner, cistern_page page, void *from, void *to,
                        size_t size) { return owner->mappings.move_page(page, from, to, size); },
        .can_move_pages =
            [](const cistern_pool *owner) { return owner->mappings.can_move_pages() ? 1 : 0; },
        .discard = [](cistern_pool *owner, void *ptr,
                      size_t size) { return owner->mappings.discard(ptr, size) ? 1 : 0; },
        .has_exported =
            [](const cistern_pool *owner) { return owner->mappings.regions.has_exported ? 1 : 0; },
    };
}

constexpr cistern_services with_fence = make_services(platform::fence_threads);
constexpr cistern_services without_fence = make_services(nullptr);

}  // namespace

const cistern_services &services() {
    return can_fence_threads ? with_fence : without_fence;
}

}  // namespace cistern::assembly
