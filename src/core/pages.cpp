#include "src/core/pages.hpp"

#include "src/core/address_map.hpp"
#include "src/core/held.hpp"
#include "src/core/log.hpp"
#include "src/core/pressure.hpp"
#include "src/core/usable_addresses.hpp"
#include "src/platform/identity.hpp"

namespace cistern::core {
namespace {

cistern_pool &from(void *owner) {
    return *static_cast<cistern_pool *>(owner);
}

Page &behind(cistern_page page) {
    return *reinterpret_cast<Page *>(page);
}

// Calls one op of the pool's provider.
template <auto Op, typename... Arguments>
cistern_status forward(void *owner, Arguments... arguments) {
    const auto &ops = from(owner).provider->virtual_memory;
    return (ops.*Op)(ops.state, arguments...);
}

using Ops = cistern_virtual_memory_ops;

void forget(cistern_pool &pool, Page &page) {
    {
        const std::lock_guard lock{locks::regions};
        (page.previous == nullptr ? pool.pages.first : page.previous->next) = page.next;
        if (page.next != nullptr) page.next->previous = page.previous;
    }
    bookkeeping_free(&page, sizeof page);
}

cistern_status make_present(cistern_pool &pool, Page &page) {
    if (page.is_present) return CISTERN_OK;
    const ProviderCall call;
    const cistern_status status = forward<&Ops::create_page>(&pool, page.size, &page.handle);
    if (status != CISTERN_OK) return status;
    page.is_present = true;
    pool.pages.dropped_bytes -= page.size;
    return CISTERN_OK;
}

cistern_status make_absent(cistern_pool &pool, Page &page) {
    if (!page.is_present) return CISTERN_OK;
    const cistern_status status = forward<&Ops::release_page>(&pool, page.handle, page.size);
    if (status != CISTERN_OK) return status;
    page.is_present = false;
    pool.pages.dropped_bytes += page.size;
    return CISTERN_OK;
}

// A suspended pool may give memory back, but not take any.
template <typename Call>
cistern_status pass_if_running(cistern_pool &pool, Call call) {
    return pool.gate.pass([&] {
        const cistern_status status = pool.gate.admit_access("the pool's provider");
        return status == CISTERN_OK ? call() : status;
    });
}

// Left to itself, a provider packs reservations among the program's other mappings. Far from those,
// and with a root slot of the address map to itself, one is found in a single step, and is likely
// to be free when another process loads a checkpoint at its addresses.
cistern_status reserve_apart(void *owner, size_t size, void **base) {
    constexpr unsigned slot_shift = address_map::shifts[2];
    constexpr size_t first_slot = size_t{1} << (45 - slot_shift);  // they span 32 to 64 TiB
    static constinit std::atomic<size_t> next_slot{0};
    if (size_t start = 0; next_slot == 0 && platform::fill_randomly(&start, sizeof start) == 0)
        next_slot = start;
    const size_t slot = first_slot + next_slot.fetch_add((size >> slot_shift) + 1) % first_slot;
    *base = reinterpret_cast<void *>(slot << slot_shift);
    const cistern_status status = forward<&Ops::reserve_at>(owner, *base, size);
    return status == CISTERN_OK ? status : forward<&Ops::reserve>(owner, size, base);
}

cistern_status reserve(void *owner, size_t size, void **base) {
    return take_usable(
        size, base,
        [owner](size_t asked, void **given) { return reserve_apart(owner, asked, given); },
        [owner](void *given, size_t taken) {
            return forward<&Ops::unreserve>(owner, given, taken);
        });
}

cistern_status map(void *owner, void *address, cistern_page handle, size_t size) {
    cistern_pool &pool = from(owner);
    Page &page = behind(handle);
    return pass_if_running(pool, [&] {
        cistern_status status = make_present(pool, page);
        if (status == CISTERN_OK) status = forward<&Ops::map>(owner, address, page.handle, size);
        if (status != CISTERN_OK) return status;
        status = pool.regions.add({reinterpret_cast<uintptr_t>(address), size, &page});
        if (status != CISTERN_OK) forward<&Ops::unmap>(owner, address, page.handle, size);
        return status;
    });
}

cistern_status unmap(void *owner, void *address, cistern_page page, size_t size) {
    return from(owner).gate.pass([&] {
        return from(owner).regions.remove(address, Regions::Then::forget, [&] {
            return forward<&Ops::unmap>(owner, address, behind(page).handle, size);
        });
    });
}

}  // namespace

constinit const cistern_virtual_memory_ops recorded_virtual_memory{
    .struct_size = sizeof recorded_virtual_memory,
    .reserve = reserve,
    .unreserve = forward<&Ops::unreserve>,
    .create_page = [](void *owner, size_t size,
                      cistern_page *page) { return page_create(&from(owner), size, page); },
    .release_page = [](void *owner, cistern_page page,
                       size_t size) { return page_release(&from(owner), page, size); },
    .map = map,
    .unmap = unmap,
    .reserve_at = forward<&Ops::reserve_at>,
};

cistern_status page_create(cistern_pool *owner, size_t size, cistern_page *page) {
    void *room = bookkeeping_alloc(sizeof(Page));
    if (room == nullptr) return CISTERN_OUT_OF_MEMORY;
    const auto create = [&] {
        cistern_page handle = 0;
        const cistern_status status = forward<&Ops::create_page>(owner, size, &handle);
        if (status != CISTERN_OK) return status;
        const std::lock_guard lock{locks::regions};
        Page *made = new (room) Page{.handle = handle, .size = size, .next = owner->pages.first};
        if (made->next != nullptr) made->next->previous = made;
        owner->pages.first = made;
        *page = reinterpret_cast<cistern_page>(made);
        return CISTERN_OK;
    };
    const cistern_status status =
        pass_if_running(*owner, [&] { return hold(*owner, size, std::cref(create)); });
    if (status != CISTERN_OK) bookkeeping_free(room, sizeof(Page));
    return status;
}

cistern_status page_release(cistern_pool *owner, cistern_page page, size_t size) {
    return owner->gate.pass([&] {
        const cistern_status status = make_absent(*owner, behind(page));
        if (status != CISTERN_OK) return status;
        count_release(*owner, size);
        owner->pages.dropped_bytes -= size;
        forget(*owner, behind(page));
        return CISTERN_OK;
    });
}

void forget_pages(cistern_pool &pool) {
    while (pool.pages.first != nullptr) forget(pool, *pool.pages.first);
    pool.pages.dropped_bytes = 0;
}

cistern_status drop_pages(cistern_pool &pool) {
    return guarded([&] {
        for (const Region &region : pool.regions.all()) {
            if (region.page == nullptr) continue;
            void *address = reinterpret_cast<void *>(region.base);
            check(pool.regions.remove(address, Regions::Then::set_aside, [&] {
                return forward<&Ops::unmap>(&pool, address, region.page->handle, region.size);
            }));
        }
        for (Page *page = pool.pages.first; page != nullptr; page = page->next)
            check(make_absent(pool, *page));
    });
}

PageRestorer::PageRestorer(cistern_pool &pool) : pool_{pool}, regions_{pool.regions.all()} {}

void PageRestorer::restore_below(uintptr_t end) {
    for (; done_ < regions_.size() && regions_[done_].base < end; ++done_) {
        const Region &region = regions_[done_];
        if (!region.is_aside) continue;
        const auto create = [&] { return make_present(pool_, *region.page); };
        cistern_status status = create();
        if (status == CISTERN_OUT_OF_MEMORY)
            status = make_room(pool_, pool_.pages.dropped_bytes, true, std::cref(create));
        check(status);
        check(forward<&Ops::map>(&pool_, reinterpret_cast<void *>(region.base), region.page->handle,
                                 region.size));
        pool_.regions.bring_back(region.base);
    }
}

}  // namespace cistern::core
