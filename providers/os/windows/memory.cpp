// Taking memory from Windows, and giving it back.
#include "providers/os/state.hpp"
#include "providers/os/windows/error_text.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

SYSTEM_INFO system_info() {
    SYSTEM_INFO info{};
    GetSystemInfo(&info);
    return info;
}

cistern_status outcome(void *provider, bool succeeded, const char *action, size_t size) {
    if (succeeded) return CISTERN_OK;
    const DWORD error = GetLastError();
    // That is the answer to a size beyond the address space.
    const bool is_too_large =
        error == ERROR_INVALID_PARAMETER &&
        size > reinterpret_cast<uintptr_t>(system_info().lpMaximumApplicationAddress) / 2;
    return State::from(provider).services.fail(
        is_lack_of_room(error) || is_too_large ? CISTERN_OUT_OF_MEMORY : CISTERN_DRIVER_ERROR,
        "Windows refused to %s %s: %s", action, kit::SizeText{size}.c_str(),
        ErrorText{error}.c_str());
}

cistern_status reserve(void *provider, size_t size, void **base) {
    *base = VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS);
    return outcome(provider, *base != nullptr, "reserve address space for", size);
}

cistern_status reserve_at(void *provider, void *base, size_t size) {
    if (VirtualAlloc(base, size, MEM_RESERVE, PAGE_NOACCESS) != nullptr) return CISTERN_OK;
    return State::from(provider).services.fail(
        CISTERN_BUSY, "some of the %s at %p are in use in this process, or beyond its addresses",
        kit::SizeText{size}.c_str(), base);
}

// A reservation at a given address starts at the boundary below it.
cistern_status unreserve(void *provider, void *base, size_t size) {
    const uintptr_t start =
        kit::align_down(reinterpret_cast<uintptr_t>(base), system_info().dwAllocationGranularity);
    return outcome(provider, VirtualFree(reinterpret_cast<void *>(start), 0, MEM_RELEASE),
                   "release", size);
}

cistern_status unmap(void *provider, void *address, cistern_page, size_t size) {
    return outcome(provider, VirtualFree(address, size, MEM_DECOMMIT), "discard", size);
}

cistern_status map(void *provider, void *address, cistern_page page, size_t size) {
    if (VirtualAlloc(address, size, MEM_COMMIT, PAGE_READWRITE) == nullptr)
        return outcome(provider, false, "commit", size);
    const cistern_status status =
        State::from(provider).paging.apply(State::from(provider).services, address, size);
    if (status != CISTERN_OK) unmap(provider, address, page, size);
    return status;
}

constexpr cistern_virtual_memory_ops virtual_memory{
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

size_t system_page_bytes() {
    return system_info().dwPageSize;
}

cistern_status alloc_anonymous(void *provider, size_t size, void **ptr) {
    void *base = nullptr;
    CISTERN_TRY(reserve(provider, size, &base));
    const cistern_status status = map(provider, base, 0, size);
    if (status == CISTERN_OK) *ptr = base;
    if (status != CISTERN_OK) unreserve(provider, base, size);
    return status;
}

cistern_status free_anonymous(void *provider, void *ptr, size_t size) {
    return unreserve(provider, ptr, size);
}

// A page that is reset keeps its charge, and need not read as zero.
bool drop_private(void *, size_t) {
    return false;
}

bool zero_private(void *, size_t) {
    return false;
}

bool remap_private(void *, void *, void *, size_t) {
    return false;
}

const cistern_virtual_memory_ops &virtual_memory_of(const State &) {
    return virtual_memory;
}

cistern_status get_sharing_group(const State &state, cistern_feature, const void **) {
    return state.services.fail(CISTERN_UNSUPPORTED,
                               "Cistern does not share memory between processes on Windows");
}

}  // namespace cistern::os
