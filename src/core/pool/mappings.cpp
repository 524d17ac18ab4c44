#include "src/core/pool/mappings.hpp"

#include "src/core/map/address_map.hpp"
#include "src/core/pool/call_context.hpp"
#include "src/core/provider/usable_addresses.hpp"
#include "src/platform/identity.hpp"
#include "src/support/bind.hpp"

namespace cistern::core {
namespace {

using Ops = cistern_virtual_memory_ops;

Page &behind(cistern_page page) {
    return *reinterpret_cast<Page *>(page);
}

// Pools place blocks by the declared alignment, so a segment that breaks it would be overrun.
cistern_status check_segment(const cistern_provider &provider, void *segment, size_t size) {
    const size_t alignment = provider.info.alignment_bytes;
    if (segment != nullptr && reinterpret_cast<uintptr_t>(segment) % alignment == 0)
        return CISTERN_OK;
    if (segment == nullptr)
        return fail(CISTERN_DRIVER_ERROR, "the provider's alloc succeeded with a null pointer");
    provider.ops.free(provider.state, segment, size);
    return fail(CISTERN_DRIVER_ERROR,
                "the provider gave %p, which is not aligned to the %zu that it declares", segment,
                alignment);
}

cistern_status ask_provider(const cistern_provider &provider, size_t size, cistern_source source,
                            void **ptr) {
    const auto &fallback = provider.fallback;
    const cistern_status status = source == CISTERN_SOURCE_FALLBACK
                                      ? CISTERN_OUT_OF_MEMORY
                                      : provider.ops.alloc(provider.state, size, ptr);
    const bool falls_back = status == CISTERN_OUT_OF_MEMORY && source != CISTERN_SOURCE_OWN &&
                            is_present(fallback) && LastResort::holds();
    return falls_back ? fallback.alloc(fallback.state, size, ptr) : status;
}

}  // namespace

cistern_status Mappings::take_segment(size_t size, cistern_source source, void **ptr) {
    const ProviderCall call;
    const cistern_provider &provider = *provider_;
    const auto take = [&](size_t asked, void **base) {
        return ask_provider(provider, asked, source, base);
    };
    const auto give_back = [&](void *base, size_t taken) {
        return provider.ops.free(provider.state, base, taken);
    };
    CISTERN_TRY(take_usable(size, ptr, std::cref(take), std::cref(give_back)));
    CISTERN_TRY(check_segment(provider, *ptr, size));
    note_plain_memory();
    const cistern_status status = regions.add({reinterpret_cast<uintptr_t>(*ptr), size, nullptr});
    if (status != CISTERN_OK) give_back(*ptr, size);
    return status;
}

cistern_status Mappings::alloc_segment(size_t size, cistern_source source, void **ptr) {
    if (const size_t unit = provider_->info.alignment_bytes; size == 0 || size % unit != 0) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "the pool asked for %zu bytes, which is no positive multiple of its provider's "
                    "alignment of %zu",
                    size, unit);
    }
    if (source == CISTERN_SOURCE_FALLBACK &&
        !(is_present(provider_->fallback) && LastResort::holds()))
        return CISTERN_UNSUPPORTED;
    return access_.pass(
        [&] { return accounting_.hold(size, [&] { return take_segment(size, source, ptr); }); });
}

cistern_status Mappings::free_segment(void *ptr, size_t size) {
    return access_.pass([&] {
        const cistern_provider &provider = *provider_;
        CISTERN_TRY(regions.remove(ptr, Regions::Then::forget,
                                   [&] { return provider.ops.free(provider.state, ptr, size); }));
        accounting_.release(size);
        return CISTERN_OK;
    });
}

void Mappings::note_plain_memory() {
    if (!head_.checks_allocs && lowest(*provider_).ops.check_reset != nullptr)
        head_.check_every_alloc();
}

template <auto Op, typename... Arguments>
cistern_status Mappings::forward(Arguments... arguments) const {
    const auto &ops = provider_->virtual_memory;
    return (ops.*Op)(ops.state, arguments...);
}

// A suspended pool may give memory back, but not take any.
template <typename Call>
cistern_status Mappings::pass_if_running(Call call) {
    return access_.pass([&] {
        CISTERN_TRY(access_.admit_access("the pool's provider"));
        return call();
    });
}

// Left to itself, a provider packs reservations among the program's other mappings. Far from those,
// and with a root slot of the address map to itself, one is found in a single step, and is likely
// to be free when another process loads a checkpoint at its addresses.
cistern_status Mappings::reserve_apart(size_t size, void **base) const {
    constexpr unsigned slot_shift = address_map::shifts[2];
    constexpr size_t first_slot = size_t{1} << (45 - slot_shift);  // they span 32 to 64 TiB
    static constinit std::atomic<size_t> next_slot{0};
    if (size_t start = 0; next_slot == 0 && platform::fill_randomly(&start, sizeof start) == 0)
        next_slot = start;
    const size_t slot = first_slot + next_slot.fetch_add((size >> slot_shift) + 1) % first_slot;
    *base = reinterpret_cast<void *>(slot << slot_shift);
    const cistern_status status = forward<&Ops::reserve_at>(*base, size);
    return status == CISTERN_OK ? status : forward<&Ops::reserve>(size, base);
}

cistern_status Mappings::reserve(size_t size, void **base) {
    return take_usable(
        size, base, [this](size_t asked, void **given) { return reserve_apart(asked, given); },
        [this](void *given, size_t taken) { return forward<&Ops::unreserve>(given, taken); });
}

cistern_status Mappings::map(void *address, cistern_page handle, size_t size) {
    Page &page = behind(handle);
    return pass_if_running([&] {
        CISTERN_TRY(make_present(page));
        CISTERN_TRY(forward<&Ops::map>(address, page.handle, size));
        const auto base = reinterpret_cast<uintptr_t>(address);
        const uintptr_t home = page.home != 0 ? page.home : base;
        const cistern_status status = regions.add({base, size, &page, home});
        status == CISTERN_OK ? void(page.home = home)
                             : void(forward<&Ops::unmap>(address, page.handle, size));
        return status;
    });
}

cistern_status Mappings::unmap(void *address, cistern_page page, size_t size) {
    return access_.pass([&] {
        CISTERN_TRY(regions.remove(address, Regions::Then::forget, [&] {
            return forward<&Ops::unmap>(address, behind(page).handle, size);
        }));
        if (behind(page).home == reinterpret_cast<uintptr_t>(address)) behind(page).home = 0;
        return CISTERN_OK;
    });
}

cistern_status Mappings::create_page(size_t size, cistern_page *page) {
    void *room = bookkeeping_alloc(sizeof(Page));
    if (room == nullptr) return CISTERN_OUT_OF_MEMORY;
    const auto create = [&] {
        const ProviderCall call;
        cistern_page handle = 0;
        CISTERN_TRY(forward<&Ops::create_page>(size, &handle));
        const std::lock_guard lock{locks::regions};
        pages_.push(new (room) Page{handle, size});
        *page = reinterpret_cast<cistern_page>(room);
        return CISTERN_OK;
    };
    const cistern_status status = pass_if_running([&] { return accounting_.hold(size, create); });
    if (status != CISTERN_OK) bookkeeping_free(room, sizeof(Page));
    return status;
}

cistern_status Mappings::release_page(cistern_page page, size_t size) {
    return access_.pass([&] {
        CISTERN_TRY(make_absent(behind(page)));
        accounting_.release(size);
        dropped_bytes_ -= size;
        forget(behind(page));
        return CISTERN_OK;
    });
}

bool Mappings::can_move_pages() const {
    return provider_->ops.move_page != nullptr ||
           (provider_->info.flags & CISTERN_PROVIDER_ALIASES_PAGES) != 0;
}

cistern_status Mappings::move_page(cistern_page page, void *from, void *to, size_t size) {
    const cistern_provider &provider = *provider_;
    const cistern_page handle = behind(page).handle;
    const auto carry = [&] {
        if ((provider.info.flags & CISTERN_PROVIDER_ALIASES_PAGES) == 0)
            return provider.ops.move_page(provider.state, handle, from, to, size);
        CISTERN_TRY(forward<&Ops::map>(to, handle, size));
        const cistern_status status = forward<&Ops::unmap>(from, handle, size);
        if (status != CISTERN_OK) forward<&Ops::unmap>(to, handle, size);
        return status;
    };
    CISTERN_TRY(pass_if_running([&] { return regions.move(from, to, carry); }));
    behind(page).home = reinterpret_cast<uintptr_t>(to);
    return CISTERN_OK;
}

// A network's card would go on using the RAM that was registered, and the program would get other.
bool Mappings::discard(void *ptr, size_t size) {
    const cistern_provider &provider = *provider_;
    if (provider.ops.discard == nullptr) return false;
    if (regions.may_be_registered(reinterpret_cast<uintptr_t>(ptr), size)) return true;
    return pass_if_running([&] { return provider.ops.discard(provider.state, ptr, size); }) ==
           CISTERN_OK;
}

constinit const Ops Mappings::virtual_memory{
    .struct_size = sizeof(Ops),
    .reserve = support::op<&Mappings::reserve>,
    .unreserve =
        [](void *self, void *base, size_t size) {
            return static_cast<Mappings *>(self)->forward<&Ops::unreserve>(base, size);
        },
    .create_page = support::op<&Mappings::create_page>,
    .release_page = support::op<&Mappings::release_page>,
    .map = support::op<&Mappings::map>,
    .unmap = support::op<&Mappings::unmap>,
    .reserve_at =
        [](void *self, void *base, size_t size) {
            return static_cast<Mappings *>(self)->forward<&Ops::reserve_at>(base, size);
        },
};

cistern_status Mappings::make_present(Page &page) {
    if (page.is_present) return CISTERN_OK;
    const ProviderCall call;
    CISTERN_TRY(forward<&Ops::create_page>(page.size, &page.handle));
    page.is_present = true;
    dropped_bytes_ -= page.size;
    return CISTERN_OK;
}

cistern_status Mappings::make_absent(Page &page) {
    if (!page.is_present) return CISTERN_OK;
    CISTERN_TRY(forward<&Ops::release_page>(page.handle, page.size));
    page.is_present = false;
    dropped_bytes_ += page.size;
    return CISTERN_OK;
}

void Mappings::forget(Page &page) {
    {
        const std::lock_guard lock{locks::regions};
        pages_.remove(&page);
    }
    bookkeeping_free(&page, sizeof page);
}

void Mappings::forget_all() {
    regions.clear();
    for (Page *page : pages_) forget(*page);
    dropped_bytes_ = 0;
}

cistern_status Mappings::drop_pages() {
    return guarded([&] {
        for (const Region &region : regions.all()) {
            if (region.page == nullptr) continue;
            void *address = reinterpret_cast<void *>(region.base);
            check(regions.remove(address, Regions::Then::set_aside, [&] {
                return forward<&Ops::unmap>(address, region.page->handle, region.size);
            }));
        }
        for (Page *page : pages_) check(make_absent(*page));
    });
}

cistern_status Mappings::map_again(const Region &region) {
    CISTERN_TRY(forward<&Ops::map>(reinterpret_cast<void *>(region.base), region.page->handle,
                                   region.size));
    regions.bring_back(region.base);
    return CISTERN_OK;
}

}  // namespace cistern::core
