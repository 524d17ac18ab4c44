// Host memory that other processes can map. A file for each page keeps an importer out of the rest.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "providers/os/posix/kernel.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

// It is sealed, so that no importer can cut it short under the others.
cistern_status create_page(void *provider, size_t size, cistern_page *page) {
    if (is_over_file_limit(size)) {
        return State::from(provider).services.fail(
            CISTERN_OUT_OF_MEMORY,
            "%s of shared memory would pass the limit on files; raise ulimit -f",
            kit::SizeText{size}.c_str());
    }
    const int file = memfd_create("cistern", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const bool is_made = file >= 0 && ftruncate(file, static_cast<off_t>(size)) == 0 &&
                         fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    const cistern_status status = outcome(provider, is_made, "create shared memory of", size);
    if (is_made) *page = static_cast<cistern_page>(file);
    if (!is_made && file >= 0) close(file);
    return status;
}

cistern_status release_page(void *, cistern_page page, size_t) {
    close(static_cast<int>(page));
    return CISTERN_OK;
}

// Anywhere, if the address is null.
cistern_status map_file(void *provider, void *&address, int file, size_t size) {
    const int place = address == nullptr ? 0 : MAP_FIXED;
    void *mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | place, file, 0);
    if (mapped != MAP_FAILED) address = mapped;
    return outcome(provider, mapped != MAP_FAILED, "map", size);
}

// Touching a mapping past its file's end would be SIGBUS.
cistern_status map_ticket(void *provider, void *&address, const cistern_ticket &ticket) {
    struct stat facts {};
    if (fstat(ticket.descriptor, &facts) == 0 && S_ISREG(facts.st_mode) &&
        static_cast<size_t>(facts.st_size) < ticket.size) {
        return State::from(provider).services.fail(
            CISTERN_IO_ERROR,
            "the exporter's file is shorter than the %zu bytes that it is said to have",
            ticket.size);
    }
    return map_file(provider, address, ticket.descriptor, ticket.size);
}

cistern_status map(void *provider, void *address, cistern_page page, size_t size) {
    CISTERN_TRY(map_file(provider, address, static_cast<int>(page), size));
    return settle(provider, address, size);
}

cistern_status export_page(void *provider, cistern_page page, cistern_ticket *ticket) {
    ticket->descriptor = fcntl(static_cast<int>(page), F_DUPFD_CLOEXEC, 0);
    return outcome(provider, ticket->descriptor >= 0, "export", ticket->size);
}

// Null if there is none. The caller holds the lock.
State::Segment *segment_around(const State &state, const void *ptr) {
    for (State::Segment *segment : state.segments) {
        if (reinterpret_cast<uintptr_t>(ptr) - segment->base < segment->size) return segment;
    }
    return nullptr;
}

cistern_status export_segment(void *provider, void *ptr, size_t, cistern_ticket *ticket) {
    State &state = State::from(provider);
    const std::lock_guard lock{state.lock};
    const Extents &whole = state.file.extents();
    const State::Segment file{reinterpret_cast<uintptr_t>(whole.base()), whole.size(),
                              state.file.descriptor()};
    const State::Segment *segment = state.file.is_chosen() ? &file : segment_around(state, ptr);
    if (segment == nullptr)
        return state.services.fail(CISTERN_UNSUPPORTED, "%p is not memory that os has given", ptr);
    ticket->size = segment->size;
    ticket->offset = reinterpret_cast<uintptr_t>(ptr) - segment->base;
    return export_page(provider, static_cast<cistern_page>(segment->descriptor), ticket);
}

}  // namespace

cistern_status alloc_shared(void *provider, size_t size, void **ptr) {
    State &state = State::from(provider);
    auto *segment = kit::create<State::Segment>(state.services);
    if (segment == nullptr) return CISTERN_OUT_OF_MEMORY;
    cistern_page file = 0;
    void *base = nullptr;
    cistern_status status = create_page(provider, size, &file);
    if (status == CISTERN_OK) {
        status = map_file(provider, base, static_cast<int>(file), size);
        if (status == CISTERN_OK) status = state.paging.apply(state.services, base, size);
        if (status != CISTERN_OK && base != nullptr) munmap(base, size);
        if (status != CISTERN_OK) release_page(provider, file, size);
    }
    if (status != CISTERN_OK) {
        kit::destroy(state.services, segment);
        return status;
    }
    const std::lock_guard lock{state.lock};
    *segment = {reinterpret_cast<uintptr_t>(base), size, static_cast<int>(file)};
    state.segments.push(segment);
    *ptr = base;
    return CISTERN_OK;
}

cistern_status free_shared(void *provider, void *ptr, size_t size) {
    State &state = State::from(provider);
    const std::lock_guard lock{state.lock};
    CISTERN_TRY(unreserve(provider, ptr, size));
    if (State::Segment *segment = segment_around(state, ptr)) {
        close(segment->descriptor);
        state.segments.remove(segment);
        kit::destroy(state.services, segment);
    }
    return CISTERN_OK;
}

constinit const cistern_virtual_memory_ops shared_virtual_memory{
    .struct_size = sizeof shared_virtual_memory,
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = create_page,
    .release_page = release_page,
    .map = map,
    .unmap = [](void *provider, void *address, cistern_page,
                size_t size) { return discard(provider, address, size); },
    .reserve_at = reserve_at,
};

namespace {

constexpr cistern_sharing_ops sharing_ops{
    .struct_size = sizeof sharing_ops,
    .describe = [](void *, cistern_sharing_info *info) { std::memcpy(info->family, "os", 3); },
    .identify_device =
        [](void *, unsigned char *uuid) {
            std::memset(uuid, 0, 16);
            return CISTERN_OK;
        },
    .find_device =
        [](void *, const unsigned char *, int32_t *device) {
            *device = -1;
            return CISTERN_OK;
        },
    .export_segment = export_segment,
    .open_segment =
        [](void *provider, const cistern_ticket *ticket, void **base) {
            *base = nullptr;
            return map_ticket(provider, *base, *ticket);
        },
    .close_segment = unreserve,
};

constexpr cistern_page_sharing_ops page_sharing_ops{
    .struct_size = sizeof page_sharing_ops,
    .export_page = export_page,
    .reserve = reserve,
    .unreserve = unreserve,
    .map = [](void *provider, void *address,
              const cistern_ticket *ticket) { return map_ticket(provider, address, *ticket); },
    .unmap = discard,
};

}  // namespace

cistern_status get_sharing_group(const State &, cistern_feature feature, const void **ops) {
    *ops = &sharing_ops;
    if (feature == CISTERN_FEATURE_PAGE_SHARING) *ops = &page_sharing_ops;
    return CISTERN_OK;
}

}  // namespace cistern::os
