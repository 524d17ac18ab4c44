#include "test/drivers/gpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace cistern::simulated {
namespace {

size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}

template <typename Map>
bool any_in(const Map &map, Span span) {
    const auto next = map.lower_bound(span.begin);
    return holding(map, span.begin) != map.end() ||
           (next != map.end() && next->first - span.begin < span.size);
}

}  // namespace

Memory::Memory(const Profile &profile, Violations &violations, const Scheduler &scheduler)
    : profile_(profile),
      violations_(violations),
      scheduler_(scheduler),
      used_bytes_(static_cast<size_t>(profile.device_count)) {}

void Memory::Unmapper::operator()(void *base) const {
    if (top == nullptr) {
        munmap(base, size);
    } else {
        top->erase(reinterpret_cast<uintptr_t>(base));
    }
}

std::array<unsigned char, 16> Memory::uuid_of(int device) const {
    return {0x51, 0x4d, 0,
            static_cast<unsigned char>(profile_.first_device + device * profile_.device_step)};
}

Span Memory::allocation_around(uintptr_t address) {
    const auto found = holding(regions_, address);
    violations_.require(found != regions_.end(), Error::invalid_value,
                        "no allocation has the address");
    return {found->first, found->second.size};
}

Memory::Addresses Memory::take_addresses(size_t size, bool host_accessible, uintptr_t hint) {
    if (profile_.top_addresses && !host_accessible && (hint == 0 || hint > INTPTR_MAX))
        return take_top_addresses(size, hint);
    void *base = mmap(host_bytes(hint), size, host_accessible ? PROT_READ | PROT_WRITE : PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) throw Refusal{Error::out_of_memory};
    return Addresses{base, Unmapper{size, nullptr}};
}

// At the hint if that is free, or else as high as they fit. The first end at exactly 2^64.
Memory::Addresses Memory::take_top_addresses(size_t size, uintptr_t hint) {
    constexpr size_t page_bytes = 4096;
    const size_t unit = size % profile_.granularity_bytes == 0 ? profile_.granularity_bytes
                        : size % page_bytes == 0               ? page_bytes
                                                               : 2 * least_alignment;
    const auto under = [&](uintptr_t end) { return (end - size) / unit * unit; };
    const auto is_free = [&](uintptr_t first) {
        const auto above = top_addresses_.upper_bound(first + (size - 1));
        return above == top_addresses_.begin() ||
               std::prev(above)->first + (std::prev(above)->second - 1) < first;
    };
    uintptr_t base = hint != 0 && size <= 0 - hint && is_free(hint) ? hint : under(0);
    for (auto next = top_addresses_.rbegin(); !is_free(base); ++next) base = under(next->first);
    top_addresses_[base] = size;
    return Addresses{host_bytes(base), Unmapper{size, &top_addresses_}};
}

std::shared_ptr<Memory::Page> Memory::take_page(int device, size_t size) {
    if (size > free_bytes(device)) throw Refusal{Error::out_of_memory};
    size_t &used_bytes = used_bytes_[static_cast<size_t>(device)];
    used_bytes += size;
    return {new Page{device, size}, [&used_bytes](const Page *page) {
                used_bytes -= page->size;
                delete page;
            }};
}

uintptr_t Memory::allocate(Placement placement, size_t size, Handle context, bool is_exportable,
                           size_t alignment) {
    violations_.require(size != 0, Error::invalid_value, "the size is 0");
    if (placement.kind == Kind::managed &&
        (!profile_.managed_memory || profile_.refuses_managed_memory)) {
        throw Refusal{Error::unsupported};
    }
    if (size > profile_.capacity_bytes) throw Refusal{Error::out_of_memory};
    std::shared_ptr<Page> page;
    if (placement.kind == Kind::device) {
        const bool large = size > profile_.granularity_bytes / 2;
        page = take_page(placement.device,
                         round_up(size, large ? profile_.granularity_bytes : least_alignment));
        page->is_exportable = is_exportable;
    }
    Addresses addresses = take_addresses(size + alignment, page == nullptr);
    const uintptr_t address = reinterpret_cast<uintptr_t>(addresses.get()) + alignment;
    Region region{Origin::allocation, size, placement, {context}, page, std::move(addresses)};
    if (placement.kind == Kind::managed) region.hints = std::make_shared<HintMap>();
    regions_.emplace(address, std::move(region));
    return address;
}

void Memory::free(uintptr_t address, bool pinned) {
    const auto found = regions_.find(address);
    violations_.require(found != regions_.end() && found->second.origin == Origin::allocation &&
                            (found->second.placement.kind == Kind::pinned) == pinned,
                        Error::invalid_value, "not the start of a live allocation of this kind");
    remove(address);
}

size_t Memory::abandon(Handle context) {
    size_t observed = 0;
    std::erase_if(regions_, [&](const auto &entry) {
        const Owner &owner = entry.second.owner;
        observed += owner.context == context && owner.observed ? 1U : 0U;
        return owner.context == context;
    });
    return observed;
}

void Memory::remove(uintptr_t address) {
    if (scheduler_.will_touch({address, regions_.at(address).size})) {
        violations_.note("memory was unmapped under queued work");
    }
    regions_.erase(address);
}

void Memory::pin(Span span, int device, Handle context) {
    violations_.require(span.begin != 0 && span.size != 0, Error::invalid_value, "an empty range");
    const auto first = classify(span.begin);
    if (any_in(reservations_, span) || (first && first->kind != Kind::pinned)) {
        throw Refusal{Error::invalid_value};
    }
    if (any_in(regions_, span)) throw Refusal{Error::already_registered};
    regions_.emplace(span.begin,
                     Region{Origin::registration, span.size, {Kind::pinned, device}, {context}});
}

void Memory::unpin(uintptr_t address) {
    const auto found = regions_.find(address);
    violations_.require(found != regions_.end() && found->second.origin == Origin::registration,
                        Error::not_registered, "not the start of a registered range");
    remove(address);
}

std::shared_ptr<HintMap> Memory::hints_for(Span span) {
    const auto found = holding(regions_, span.begin);
    violations_.require(found != regions_.end() && found->second.hints != nullptr &&
                            span.size != 0 && span.end() <= found->first + found->second.size,
                        Error::invalid_value, "not inside one managed allocation");
    return found->second.hints;
}

Hints Memory::hints_at(uintptr_t address) const {
    const auto found = holding(regions_, address);
    if (found == regions_.end() || found->second.hints == nullptr) return {};
    return found->second.hints->at(address);
}

void Memory::enable_peer(int accessor, int owner) {
    if (!peers_.emplace(accessor, owner).second) throw Refusal{Error::peer_already_enabled};
}

void Memory::forget_peers_of(int device) {
    std::erase_if(peers_, [&](auto pair) { return pair.first == device || pair.second == device; });
}

bool Memory::reaches(int device, uintptr_t address) const {
    const auto found = holding(regions_, address);
    if (found == regions_.end()) return false;
    const Region &region = found->second;
    if (region.origin == Origin::mapping) return region.granted.contains(device);
    if (region.granted.contains(device)) return true;
    const auto [kind, owner] = region.placement;
    return kind != Kind::device || owner == device || peers_.contains({device, owner});
}

void Memory::require_virtual_memory(Span span) {
    if (!profile_.virtual_memory) throw Refusal{Error::unsupported};
    violations_.require(
        span.size != 0 && (span.begin | span.size) % profile_.granularity_bytes == 0,
        Error::invalid_value, "not a multiple of the granularity");
}

uintptr_t Memory::reserve(size_t size, size_t alignment, uintptr_t hint) {
    require_virtual_memory({0, size});
    if (size > profile_.largest_reservation_bytes) throw Refusal{Error::out_of_memory};
    alignment = std::max(alignment, profile_.granularity_bytes);
    Addresses addresses = take_addresses(size, false, hint);
    const auto taken = reinterpret_cast<uintptr_t>(addresses.get());
    if ((taken != hint && taken <= INTPTR_MAX) || taken % alignment != 0) {
        addresses.reset();
        addresses = take_addresses(size + alignment, false);
    } else {
        alignment = 1;
    }
    const uintptr_t base = round_up(reinterpret_cast<uintptr_t>(addresses.get()), alignment);
    reservations_.emplace(base, Reservation{size, std::move(addresses)});
    return base;
}

void Memory::unreserve(Span span) {
    const auto found = reservations_.find(span.begin);
    violations_.require(found != reservations_.end() && found->second.size == span.size,
                        Error::invalid_value, "not exactly one reservation");
    violations_.require(!any_in(regions_, span), Error::invalid_value, "pages are still mapped");
    reservations_.erase(found);
}

uint64_t Memory::create_page(int device, size_t size, bool rdma, bool is_exportable) {
    require_virtual_memory({0, size});
    violations_.require(!rdma || profile_.rdma_pages, Error::invalid_device,
                        "the device has no RDMA-capable pages");
    const auto page = take_page(device, size);
    page->rdma = rdma;
    page->is_exportable = is_exportable;
    pages_.emplace(++last_page_, page);
    return last_page_;
}

void Memory::release_page(uint64_t page) {
    violations_.require(pages_.erase(page) == 1, Error::invalid_value, "stale page handle");
}

void Memory::map(Span span, uint64_t page) {
    require_virtual_memory(span);
    violations_.require(pages_.contains(page), Error::invalid_value, "stale page handle");
    const auto &physical = pages_.at(page);
    violations_.require(span.size == physical->size, Error::unsupported, "not the whole page");
    const auto home = holding(reservations_, span.begin);
    violations_.require(
        home != reservations_.end() && span.end() <= home->first + home->second.size,
        Error::invalid_value, "not inside one reservation");
    violations_.require(!any_in(regions_, span), Error::invalid_value, "already mapped");
    regions_.emplace(
        span.begin,
        Region{Origin::mapping, span.size, {Kind::device, physical->device}, {}, physical});
}

std::vector<uintptr_t> Memory::whole_mappings(Span span) {
    require_virtual_memory(span);
    std::vector<uintptr_t> starts;
    for (uintptr_t next = span.begin; next != span.end(); next += regions_.at(next).size) {
        const auto found = regions_.find(next);
        violations_.require(found != regions_.end() && found->second.origin == Origin::mapping &&
                                next + found->second.size <= span.end(),
                            Error::invalid_value, "not a run of whole mappings");
        starts.push_back(next);
    }
    return starts;
}

void Memory::grant_access(Span span, int device) {
    for (const uintptr_t start : whole_mappings(span)) {
        Region &region = regions_.at(start);
        violations_.require(profile_.peers || device == region.placement.device,
                            Error::invalid_device, "the device has no path to the page");
        region.granted.insert(device);
    }
}

void Memory::unmap(Span span) {
    for (const uintptr_t start : whole_mappings(span)) remove(start);
}

std::optional<Placement> Memory::classify(uintptr_t address) const {
    const auto found = holding(regions_, address);
    if (found == regions_.end()) return std::nullopt;
    return found->second.placement;
}

// Calls visit(region, offset in the region, bytes before this part, bytes in it). False at a hole.
template <typename Visit>
bool Memory::for_each_part(Span span, Visit visit) {
    for (size_t done = 0; done < span.size;) {
        const auto found = holding(regions_, span.begin + done);
        if (found == regions_.end() ||
            (found->second.origin == Origin::mapping && found->second.granted.empty()))
            return false;
        const size_t inside = span.begin + done - found->first;
        const size_t part = std::min(found->second.size - inside, span.size - done);
        visit(found->second, inside, done, part);
        done += part;
    }
    return true;
}

bool Memory::is_granted(Span span, int device) {
    bool granted = true;
    for_each_part(span, [&](const Region &region, size_t, size_t, size_t) {
        granted = granted && (region.origin != Origin::mapping || region.granted.contains(device));
    });
    return granted;
}

bool Memory::check_span(Span span) {
    if (!any_in(regions_, span) && !any_in(reservations_, span)) return false;
    violations_.require(for_each_part(span, [](Region &, size_t, size_t, size_t) {}),
                        Error::invalid_value, "the range is not all mapped and accessible");
    return true;
}

void Memory::read(Span span, uint8_t *dst) {
    const auto read_part = [&](Region &region, size_t inside, size_t done, size_t part) {
        if (region.page != nullptr) return region.page->contents.read(inside, dst + done, part);
        std::memcpy(dst + done, host_bytes(span.begin + done), part);
    };
    if (!for_each_part(span, read_part)) violations_.note("queued work read unmapped memory");
}

void Memory::write(Span span, const uint8_t *src) {
    const auto write_part = [&](Region &region, size_t inside, size_t done, size_t part) {
        if (region.page != nullptr) return region.page->contents.write(inside, src + done, part);
        std::memcpy(host_bytes(span.begin + done), src + done, part);
    };
    if (!for_each_part(span, write_part)) violations_.note("queued work wrote unmapped memory");
}

size_t Memory::free_bytes(int device) const {
    return profile_.capacity_bytes - used_bytes_.at(static_cast<size_t>(device));
}

void Memory::count(Resources &resources) const {
    for (const auto &[address, reservation] : reservations_) {
        if (reservation.owner.observed) ++resources.reservations;
    }
    for (const auto &[handle, page] : pages_) {
        if (!page->owner.observed) continue;
        ++resources.pages;
        if (page->rdma) ++resources.rdma_pages;
        resources.bytes += page->size;
    }
    for (const auto &[address, region] : regions_) {
        if (!region.owner.observed) continue;
        if (region.origin == Origin::mapping) ++resources.mappings;
        if (region.origin == Origin::import) ++resources.imports;
        if (region.origin == Origin::registration) ++resources.registrations;
        if (region.origin != Origin::allocation) continue;
        ++resources.allocations;
        resources.bytes += region.size;
    }
}

}  // namespace cistern::simulated
