#include "providers/os/paging.hpp"

namespace cistern::os {

cistern_status Paging::read(const cistern_services &services, const cistern_options *options,
                            bool is_shared) {
    huge = static_cast<Huge>(services.option_number(options, "huge_pages"));
    prefaults = services.option_number(options, "prefault") != 0;
    locks = services.option_number(options, "lock") != 0;
    page_bytes = services.option_number(options, "huge_page_size");
    if (page_bytes != 0 && huge != Huge::reserved)
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "huge_page_size goes with huge_pages=explicit");
    if (huge >= Huge::transparent && is_shared)
        return services.fail(
            CISTERN_UNSUPPORTED,
            "huge pages are for private memory; leave out huge_pages, or shareable and shm_name");
    if (huge >= Huge::transparent) return find_huge_pages(services);
    page_bytes = system_page_bytes();
    return CISTERN_OK;
}

void Paging::touch(void *address, size_t size) {
    const size_t step_bytes = system_page_bytes();
    for (size_t offset = 0; offset < size; offset += step_bytes)
        __atomic_fetch_or(static_cast<volatile char *>(address) + offset, 0, __ATOMIC_RELAXED);
}

}  // namespace cistern::os
