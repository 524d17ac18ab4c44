// Stands in for the Xe kernel driver under Intel's real user-space driver, by replacing the C
// library's functions that lead to it. It creates no device node, and hides any real one.
#include <dirent.h>
#include <dlfcn.h>
#include <sys/stat.h>

#include "test/runtimes/intel/device.hpp"

namespace cistern::stand_in {
namespace {

constexpr std::string_view node_folder = "/dev/dri";
// The driver learns each GPU's PCI address from the names in this folder.
constexpr std::string_view listed_folder = "/dev/dri/by-path";
constexpr std::array<const char *, device_count> node_names{"pci-0000:10:00.0-render",
                                                            "pci-0000:20:00.0-render"};

// A real folder with those names, beside this library.
std::string make_listing() {
    Dl_info library{};
    dladdr(&node_names, &library);
    std::string folder = std::string{library.dli_fname} + ".nodes";
    mkdir(folder.c_str(), S_IRWXU);
    for (const char *name : node_names)
        close(system_open((folder + "/" + name).c_str(), O_CREAT | O_CLOEXEC, S_IRUSR));
    return folder;
}

class Nodes {
public:
    // Never destroyed: the driver makes calls at exit.
    static Nodes &all() {
        static auto *const nodes = new Nodes;
        return *nodes;
    }

    int open(std::string_view path) {
        for (size_t number = 0; number < node_names.size(); ++number) {
            if (!path.ends_with(node_names[number])) continue;
            // The driver opens a node a second time for its management interface.
            const int file = memfd_create("render node", MFD_CLOEXEC);
            if (file >= 0)
                inodes_[number][opens_[number]++ % inodes_[number].size()] = inode_of(file);
            return file;
        }
        errno = ENOENT;
        return -1;
    }

    // Null for any other file.
    Device *device_of(int file) {
        const ino_t inode = file < 0 ? 0 : inode_of(file);
        for (size_t number = 0; inode != 0 && number < devices_.size(); ++number) {
            if (std::ranges::any_of(inodes_[number], [inode](ino_t each) { return each == inode; }))
                return &devices_[number];
        }
        return nullptr;
    }

private:
    // 0 unless it is an empty file with no name, as a node is.
    static ino_t inode_of(int file) {
        struct stat status {};
        const bool may_be_node = fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                                 status.st_nlink == 0 && status.st_size == 0;
        return may_be_node ? status.st_ino : 0;
    }

    std::array<std::array<std::atomic<ino_t>, 4>, device_count> inodes_{};
    std::array<std::atomic<size_t>, device_count> opens_{};
    std::array<Device, device_count> devices_;
};

}  // namespace
}  // namespace cistern::stand_in

using namespace cistern::stand_in;

#pragma GCC visibility push(default)
extern "C" {

int access(const char *path, int mode) noexcept {
    if (path == node_folder) return 0;
    return static_cast<int>(syscall(SYS_faccessat, AT_FDCWD, path, mode));
}

DIR *opendir(const char *path) {
    static const auto next = reinterpret_cast<decltype(&opendir)>(dlsym(RTLD_NEXT, "opendir"));
    return next(std::string_view{path}.starts_with(listed_folder) ? make_listing().c_str() : path);
}

int open(const char *path, int flags, ...) {
    if (std::string_view{path}.starts_with(node_folder)) return Nodes::all().open(path);
    va_list rest;
    va_start(rest, flags);
    const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return system_open(path, flags, mode);
}

int ioctl(int file, unsigned long request, ...) noexcept {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    Device *device = Nodes::all().device_of(file);
    if (device == nullptr) return system_ioctl(file, request, argument);
    const int error = device->control(static_cast<uint32_t>(request), argument);
    if (error == 0) return 0;
    errno = error;
    return -1;
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) noexcept {
    Device *device = file < 0 ? nullptr : Nodes::all().device_of(file);
    if (device == nullptr) return system_mmap(address, size, protection, flags, file, offset);
    if (const auto buffer = device->buffer_at(static_cast<uint64_t>(offset)))
        return system_mmap(address, size, protection, flags, buffer->file(), 0);
    errno = EINVAL;
    return MAP_FAILED;
}

}  // extern "C"
#pragma GCC visibility pop
