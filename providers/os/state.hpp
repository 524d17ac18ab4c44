// What the sources of the providers os and file share.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "providers/os/gaps.hpp"
#include "providers/os/mapped_file.hpp"
#include "providers/os/paging.hpp"
#include "src/support/list.hpp"

namespace cistern::os {

struct State {
    // A plain allocation of a shareable provider. Each has a descriptor, so they are few.
    struct Segment {
        uintptr_t base;
        size_t size;
        int descriptor;
        Segment *previous = nullptr;
        Segment *next = nullptr;
    };

    const cistern_services &services;
    const bool is_shareable;
    Paging paging{};
    MappedFile file{services};  // if it is open, all memory comes from it
    kit::Lock lock{};
    support::List<Segment> segments{};
    Gaps gaps{};  // in private memory

    // Whether its memory is private, and is given when it is first touched.
    [[nodiscard]] bool is_on_demand() const {
        return !is_shareable && !file.is_chosen() && paging.huge != Paging::Huge::reserved &&
               !paging.prefaults && !paging.locks;
    }

    static State &from(void *provider) { return *static_cast<State *>(provider); }
};

// Private memory has no existence apart from its address: a page is made by mapping it.
inline cistern_status create_private_page(void *, size_t, cistern_page *page) {
    *page = 0;
    return CISTERN_OK;
}

inline cistern_status release_private_page(void *, cistern_page, size_t) {
    return CISTERN_OK;
}

// Each system has its own of the rest.

// Memory that is not a file's, with the paging applied.
cistern_status alloc_anonymous(void *provider, size_t size, void **ptr);
cistern_status free_anonymous(void *provider, void *ptr, size_t size);
const cistern_virtual_memory_ops &virtual_memory_of(const State &state);

// For memory that is on demand. Each is false, and changes nothing, if the system cannot do it.
bool drop_private(void *ptr, size_t size);
bool zero_private(void *ptr, size_t size);
// The old addresses stay mapped, with no RAM.
bool remap_private(void *provider, void *from, void *to, size_t size);

// For CISTERN_FEATURE_SHARING and CISTERN_FEATURE_PAGE_SHARING.
cistern_status get_sharing_group(const State &state, cistern_feature feature, const void **ops);

}  // namespace cistern::os
