// The C library's functions through which ROCr would reach the kernel drivers.
#include <dirent.h>
#include <dlfcn.h>

#include <cerrno>
#include <string_view>

#include "test/runtimes/amd/driver.hpp"

using namespace cistern::stand_in;

namespace {

template <typename Function>
Function *original(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

}  // namespace

CISTERN_REPLACES FILE *fopen(const char *path, const char *mode) {
    return original<FILE *(const char *, const char *)>("fopen")(redirect(path).c_str(), mode);
}

CISTERN_REPLACES DIR *opendir(const char *path) {
    return original<DIR *(const char *)>("opendir")(redirect(path).c_str());
}

CISTERN_REPLACES int open(const char *path, int flags, ...) {
    constexpr std::string_view render_node = "/dev/dri/renderD";
    const std::string_view name = path;
    if (name == "/dev/kfd") return LockedDriver {
            } -> open_node(0);
    if (name.starts_with(render_node)) return LockedDriver {
            } -> open_node(std::stoi(path + render_node.size()) - first_render_minor);
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return system_open(path, flags, mode);
}

CISTERN_REPLACES int ioctl(int file, unsigned long request, ...) noexcept {
    va_list rest;
    va_start(rest, request);
    void *arguments = va_arg(rest, void *);
    va_end(rest);
    if (!LockedDriver {} -> device_of_node(file)) return system_ioctl(file, request, arguments);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) die("the ioctl %#lx is not modelled", request);
    const int error = control_kfd(request, arguments);
    if (error == 0) return 0;
    errno = error;
    return -1;
}

CISTERN_REPLACES void *mmap(void *address, size_t size, int protection, int flags, int file,
                            off_t offset) noexcept {
    const LockedDriver driver;
    void *mapped = driver->device_of_node(file)
                       ? driver->map_node(address, size, protection, flags, offset)
                       : system_mmap(address, size, protection, flags, file, offset);
    if (mapped != MAP_FAILED)
        driver->shared_ranges.forget(reinterpret_cast<uint64_t>(mapped), whole_pages(size));
    return mapped;
}
