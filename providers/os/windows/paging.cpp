#include "providers/os/paging.hpp"

#include "providers/os/windows/error_text.hpp"

namespace cistern::os {

// Large pages cannot be committed within a reservation, and need a privilege.
cistern_status Paging::find_huge_pages(const cistern_services &services) {
    return services.fail(CISTERN_UNSUPPORTED,
                         "Cistern has no huge pages on Windows; leave out huge_pages");
}

cistern_status Paging::apply(const cistern_services &services, void *address, size_t size) const {
    if (locks && !VirtualLock(address, size)) {
        const ErrorText cause{GetLastError()};
        return services.fail(
            CISTERN_OUT_OF_MEMORY,
            "Windows refused to lock %s: %s; raise the minimum with SetProcessWorkingSetSize",
            kit::SizeText{size}.c_str(), cause.c_str());
    }
    if (prefaults) touch(address, size);
    return CISTERN_OK;
}

void Paging::undo(void *address, size_t size) const {
    if (locks) VirtualUnlock(address, size);
}

}  // namespace cistern::os
