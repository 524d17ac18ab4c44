#include "providers/os/os.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "providers/os/state.hpp"

namespace cistern::os {
namespace {

constexpr int private_memory = MAP_PRIVATE | MAP_ANONYMOUS;

// Reservations start on this boundary, so that the kernel can give them transparent huge pages.
constexpr size_t huge_page_bytes = size_t{2} << 20;

const cistern_services &services_of(void *provider) {
    return State::from(provider).services;
}

}  // namespace

cistern_status outcome(void *provider, bool succeeded, const char *action, size_t size) {
    if (succeeded) return CISTERN_OK;
    const int error = errno;
    const bool lacks_descriptors = error == EMFILE || error == ENFILE;
    std::array<char, 128> buffer{};
    return services_of(provider).fail(
        error == ENOMEM || lacks_descriptors ? CISTERN_OUT_OF_MEMORY : CISTERN_DRIVER_ERROR,
        "the kernel refused to %s %s: %s%s", action, kit::SizeText{size}.c_str(),
        strerror_r(error, buffer.data(), buffer.size()),
        lacks_descriptors ? "; raise ulimit -n" : "");
}

cistern_status unreserve(void *provider, void *base, size_t size) {
    return outcome(provider, munmap(base, size) == 0, "unmap", size);
}

cistern_status discard(void *provider, void *address, size_t size) {
    const void *mapped = mmap(address, size, PROT_NONE, private_memory | MAP_FIXED, -1, 0);
    return outcome(provider, mapped != MAP_FAILED, "discard", size);
}

cistern_status reserve(void *provider, size_t size, void **base) {
    void *mapped = mmap(nullptr, size + huge_page_bytes, PROT_NONE, private_memory, -1, 0);
    if (mapped == MAP_FAILED) return outcome(provider, false, "reserve address space for", size);
    auto *start = static_cast<char *>(mapped);
    const auto address = reinterpret_cast<uintptr_t>(start);
    const size_t lead = kit::align_up(address, huge_page_bytes) - address;
    if (lead != 0) munmap(start, lead);
    munmap(start + lead + size, huge_page_bytes - lead);
    *base = start + lead;
    return CISTERN_OK;
}

// The kernel takes a hint if the addresses are free.
cistern_status reserve_at(void *provider, void *base, size_t size) {
    void *mapped = mmap(base, size, PROT_NONE, private_memory, -1, 0);
    if (mapped == MAP_FAILED) return outcome(provider, false, "reserve address space for", size);
    if (mapped == base) return CISTERN_OK;
    munmap(mapped, size);
    return services_of(provider).fail(CISTERN_BUSY,
                                      "some of the %s at %p are in use in this process",
                                      kit::SizeText{size}.c_str(), base);
}

namespace {

cistern_status alloc(void *provider, size_t size, void **ptr) {
    if (State::from(provider).is_shareable) return alloc_shared(provider, size, ptr);
    void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, private_memory, -1, 0);
    if (mapped != MAP_FAILED) *ptr = mapped;
    return outcome(provider, mapped != MAP_FAILED, "map", size);
}

cistern_status free(void *provider, void *ptr, size_t size) {
    return State::from(provider).is_shareable ? free_shared(provider, ptr, size)
                                              : unreserve(provider, ptr, size);
}

// Private memory has no existence apart from its address: a page is made by mapping it.
cistern_status create_page(void *, size_t, cistern_page *page) {
    *page = 0;
    return CISTERN_OK;
}

cistern_status release_page(void *, cistern_page, size_t) {
    return CISTERN_OK;
}

cistern_status map(void *provider, void *address, cistern_page, size_t size) {
    return outcome(provider, mprotect(address, size, PROT_READ | PROT_WRITE) == 0, "commit", size);
}

cistern_status unmap(void *provider, void *address, cistern_page, size_t size) {
    return discard(provider, address, size);
}

constexpr cistern_virtual_memory_ops virtual_memory{
    .struct_size = sizeof(cistern_virtual_memory_ops),
    .reserve = reserve,
    .unreserve = unreserve,
    .create_page = create_page,
    .release_page = release_page,
    .map = map,
    .unmap = unmap,
    .reserve_at = reserve_at,
};

cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_services &services = *args->services;
    const cistern_provider_setup &setup = *args->setup;
    if (args->device >= 0) {
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "os has no devices; write it without a number");
    }
    if (setup.context != nullptr || setup.device != nullptr || setup.symbol_count != 0 ||
        setup.upstream != nullptr) {
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "os takes no context, device, ops table or upstream");
    }
    *provider =
        kit::create<State>(services, services, (args->flags & CISTERN_CREATE_SHAREABLE) != 0);
    return *provider == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
}

cistern_status describe(void *provider, cistern_provider_info *info) {
    size_t available_bytes = 0;
    services_of(provider).host_capacity(&info->total_bytes, &available_bytes);
    info->device_name = "host";
    info->kind = CISTERN_MEMORY_HOST;
    info->device = -1;
    if (State::from(provider).is_shareable)
        info->flags = CISTERN_PROVIDER_SHARED_MAPPING | CISTERN_PROVIDER_ALIASES_PAGES;
    info->granularity_bytes = info->alignment_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    return CISTERN_OK;
}

cistern_status get_group(void *provider, cistern_feature feature, const void **ops) {
    if (feature == CISTERN_FEATURE_VIRTUAL_MEMORY) {
        *ops = State::from(provider).is_shareable ? &shared_virtual_memory : &virtual_memory;
    } else if (feature == CISTERN_FEATURE_SHARING) {
        *ops = &sharing_ops;
    } else if (feature == CISTERN_FEATURE_PAGE_SHARING) {
        *ops = &page_sharing_ops;
    } else {
        return services_of(provider).fail(
            CISTERN_UNSUPPORTED, "os is plain host memory, which needs no driver or streams");
    }
    return CISTERN_OK;
}

cistern_status available(void *provider, size_t *available_bytes) {
    size_t total_bytes = 0;
    services_of(provider).host_capacity(&total_bytes, available_bytes);
    return CISTERN_OK;
}

constexpr cistern_option memory_option{sizeof(cistern_option), "memory", CISTERN_OPTION_CHOICE,
                                       "host", "host"};

constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = &memory_option,
    .option_count = 1,
    .create = create,
    .destroy = [](void *provider) { kit::destroy(services_of(provider), &State::from(provider)); },
    .describe = describe,
    .alloc = alloc,
    .free = free,
    .get_group = get_group,
    .available = available,
};

}  // namespace

constinit const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "os",
                                      &provider_ops, nullptr};

}  // namespace cistern::os
