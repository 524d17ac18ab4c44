// Taking memory from the kernel, and giving it back.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "providers/os/posix/kernel.hpp"
#include "src/support/posix/anonymous_memory.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

constexpr int private_memory = MAP_PRIVATE | MAP_ANONYMOUS;

// Reservations start on this boundary, so that the kernel can give them transparent huge pages.
constexpr size_t huge_page_bytes = size_t{2} << 20;

void close_gaps(void *provider, void *address, size_t size) {
    const auto begin = reinterpret_cast<uintptr_t>(address);
    State::from(provider).gaps.close(begin, begin + size);
}

}  // namespace

size_t system_page_bytes() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

bool is_over_file_limit(size_t size) {
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
}

cistern_status outcome(const cistern_services &services, bool succeeded, const char *action,
                       size_t size) {
    if (succeeded) return CISTERN_OK;
    const int error = errno;
    const bool lacks_descriptors = error == EMFILE || error == ENFILE;
    return services.fail(
        error == ENOMEM || lacks_descriptors ? CISTERN_OUT_OF_MEMORY : CISTERN_DRIVER_ERROR,
        "the kernel refused to %s %s: %s%s", action, kit::SizeText{size}.c_str(),
        ErrorText{error}.c_str(), lacks_descriptors ? "; raise ulimit -n" : "");
}

cistern_status unreserve(void *provider, void *base, size_t size) {
    close_gaps(provider, base, size);
    return outcome(provider, munmap(base, size) == 0, "unmap", size);
}

cistern_status discard(void *provider, void *address, size_t size) {
    const void *mapped = mmap(address, size, PROT_NONE, private_memory | MAP_FIXED, -1, 0);
    return outcome(provider, mapped != MAP_FAILED, "discard", size);
}

cistern_status reserve(void *provider, size_t size, void **base) {
    const size_t boundary = std::max(huge_page_bytes, State::from(provider).paging.page_bytes);
    void *mapped = mmap(nullptr, size + boundary, PROT_NONE, private_memory, -1, 0);
    if (mapped == MAP_FAILED) return outcome(provider, false, "reserve address space for", size);
    auto *start = static_cast<char *>(mapped);
    const auto address = reinterpret_cast<uintptr_t>(start);
    const size_t lead = kit::align_up(address, boundary) - address;
    if (lead != 0) munmap(start, lead);
    munmap(start + lead + size, boundary - lead);
    *base = start + lead;
    return CISTERN_OK;
}

// The kernel takes a hint if the addresses are free.
cistern_status reserve_at(void *provider, void *base, size_t size) {
    void *mapped = mmap(base, size, PROT_NONE, private_memory, -1, 0);
    if (mapped == MAP_FAILED) return outcome(provider, false, "reserve address space for", size);
    if (mapped == base) return CISTERN_OK;
    munmap(mapped, size);
    return State::from(provider).services.fail(CISTERN_BUSY,
                                               "some of the %s at %p are in use in this process",
                                               kit::SizeText{size}.c_str(), base);
}

cistern_status settle(void *provider, void *address, size_t size) {
    const cistern_status status =
        State::from(provider).paging.apply(State::from(provider).services, address, size);
    if (status != CISTERN_OK) discard(provider, address, size);
    return status;
}

namespace {

int map_flags(const Paging &paging) {
    if (paging.huge != Paging::Huge::reserved) return private_memory;
    return private_memory | MAP_HUGETLB | std::countr_zero(paging.page_bytes) << MAP_HUGE_SHIFT;
}

// The kernel sets explicit huge pages aside as they are mapped, so a lack of them shows here.
cistern_status map_private(void *provider, void *&address, size_t size) {
    const Paging &paging = State::from(provider).paging;
    void *mapped = mmap(address, size, PROT_READ | PROT_WRITE,
                        map_flags(paging) | (address == nullptr ? 0 : MAP_FIXED), -1, 0);
    if (mapped != MAP_FAILED) address = mapped;
    if (mapped != MAP_FAILED || errno != ENOMEM || paging.huge != Paging::Huge::reserved)
        return outcome(provider, mapped != MAP_FAILED, "map", size);
    return State::from(provider).services.fail(
        CISTERN_OUT_OF_MEMORY,
        "the kernel has no %s of free huge pages of %s; raise "
        "nr_hugepages in /sys/kernel/mm/hugepages",
        kit::SizeText{size}.c_str(), kit::SizeText{paging.page_bytes}.c_str());
}

cistern_status map(void *provider, void *address, cistern_page, size_t size) {
    if (State::from(provider).paging.huge != Paging::Huge::reserved) {
        const bool is_committed = mprotect(address, size, PROT_READ | PROT_WRITE) == 0;
        CISTERN_TRY(outcome(provider, is_committed, "commit", size));
    } else if (const cistern_status status = map_private(provider, address, size)) {
        // The attempt may have taken the reservation away.
        discard(provider, address, size);
        return status;
    }
    CISTERN_TRY(settle(provider, address, size));
    close_gaps(provider, address, size);
    return CISTERN_OK;
}

// Once there are many gaps, the memory goes back and the addresses stay accessible.
cistern_status unmap(void *provider, void *address, cistern_page, size_t size) {
    const auto begin = reinterpret_cast<uintptr_t>(address);
    if (!State::from(provider).gaps.open(begin, begin + size) &&
        madvise(address, size, MADV_DONTNEED) == 0)
        return CISTERN_OK;
    return discard(provider, address, size);
}

constexpr cistern_virtual_memory_ops private_virtual_memory{
    .struct_size = sizeof(cistern_virtual_memory_ops),
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = create_private_page,
    .release_page = release_private_page,
    .map = map,
    .unmap = unmap,
    .reserve_at = reserve_at,
};

}  // namespace

cistern_status alloc_anonymous(void *provider, size_t size, void **ptr) {
    const State &state = State::from(provider);
    if (state.is_shareable) return alloc_shared(provider, size, ptr);
    void *base = nullptr;
    // Only a reservation is sure to start on a huge page.
    if (state.paging.huge == Paging::Huge::transparent) CISTERN_TRY(reserve(provider, size, &base));
    cistern_status status = map_private(provider, base, size);
    if (status == CISTERN_OK) status = state.paging.apply(state.services, base, size);
    if (status == CISTERN_OK) *ptr = base;
    if (status != CISTERN_OK && base != nullptr) unreserve(provider, base, size);
    return status;
}

cistern_status free_anonymous(void *provider, void *ptr, size_t size) {
    return State::from(provider).is_shareable ? free_shared(provider, ptr, size)
                                              : unreserve(provider, ptr, size);
}

bool drop_private(void *ptr, size_t size) {
    return support::drop_pages(ptr, size);
}

bool zero_private(void *ptr, size_t size) {
    support::zero_sparsely(ptr, size);
    return true;
}

bool remap_private(void *provider, void *from, void *to, size_t size) {
    constexpr int keep_source = 4;  // MREMAP_DONTUNMAP, of Linux 5.7
    if (mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | keep_source, to) == MAP_FAILED) {
        // The attempt may have taken the reservation away.
        discard(provider, to, size);
        return false;
    }
    close_gaps(provider, to, size);
    return true;
}

const cistern_virtual_memory_ops &virtual_memory_of(const State &state) {
    return state.is_shareable ? shared_virtual_memory : private_virtual_memory;
}

}  // namespace cistern::os
