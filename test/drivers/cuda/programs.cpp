// The CUDA face: what unchanged programs call, and the provider does not.
#include <algorithm>
#include <string_view>

#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
namespace {

// A driver need not give the addresses that it exports.
template <auto function, typename... Parameters>
Status inner(Parameters... arguments) {
    return function(arguments...);
}

Status allocate_in_32_bits(unsigned * /*address*/, unsigned /*size*/) {
    return Status::not_supported;
}

}  // namespace

extern "C" {

Status cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    struct Entry {
        std::string_view name;
        int since;
        bool is_per_thread;
        void *function;
    };
    const auto address = [](auto *pointer) { return reinterpret_cast<void *>(pointer); };
    const std::array entries{
        Entry{"cuGetProcAddress", 12000, false, address(cuGetProcAddress_v2)},
        Entry{"cuGetProcAddress", 11030, false, address(cuGetProcAddress)},
        Entry{"cuMemAlloc", 99000, false, address(cuMemAllocManaged)},
        Entry{"cuMemAlloc", 3020, false, address(inner<cuMemAlloc_v2, Address *, size_t>)},
        Entry{"cuMemAlloc", 2000, false, address(allocate_in_32_bits)},
        Entry{"cuMemFree", 3020, false, address(inner<cuMemFree_v2, Address>)},
        Entry{"cuMemFreeAsync", 11020, true, address(cuMemFreeAsync_ptsz)},
        Entry{"cuMemFreeAsync", 11020, false, address(cuMemFreeAsync)}};
    const auto *found = std::ranges::find_if(entries, [&](const Entry &entry) {
        return entry.name == name && entry.since <= version && (!entry.is_per_thread || flags == 2);
    });
    *function = found == entries.end() ? nullptr : found->function;
    return Status::success;
}

Status cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                           int * /*outcome*/) {
    return cuGetProcAddress(name, function, version, flags);
}

Status cuMemFreeAsync_ptsz(Address address, Stream stream) {
    return cuMemFreeAsync(address,
                          stream == nullptr ? reinterpret_cast<Stream>(per_thread_stream) : stream);
}

Status cuMemAllocPitch_v2(Address *address, size_t *pitch, size_t width, size_t height,
                          unsigned /*element_bytes*/) {
    *pitch = (width + 511) / 512 * 512;
    return cuMemAlloc_v2(address, *pitch * height);
}

Status cuPointerGetAttribute(void *value, PointerAttribute attribute, Address address) {
    return cuPointerGetAttributes(1, &attribute, &value, address);
}

Status cuPointerSetAttribute(const void * /*value*/, PointerAttribute /*attribute*/,
                             Address /*address*/) {
    return Status::success;
}

Status cuCtxDetach(Context context) {
    return cuCtxDestroy_v2(context);
}

Status cuMemRetainAllocationHandle(PageHandle *page, void * /*ptr*/) {
    *page = 0;
    return Status::success;
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
