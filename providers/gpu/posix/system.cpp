#include "providers/gpu/system.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cistern::gpu::system {
namespace {

// Both fields are null for an address in no library.
Dl_info owner_of(const void *address) noexcept {
    Dl_info info{};
    if (address == nullptr || dladdr(address, &info) == 0) return {};
    return info;
}

template <typename Text>
Text copy_of(const char *text) noexcept {
    Text copy{};
    if (text != nullptr) (void)std::snprintf(copy.data(), copy.size(), "%s", text);
    return copy;
}

}  // namespace

void *open_library(const char *name) noexcept {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *reopen_library(const char *name) noexcept {
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
}

void *reopen_library_at(const void *address) noexcept {
    const char *file = owner_of(address).dli_fname;
    return file == nullptr ? nullptr : reopen_library(file);
}

void close_library(void *library) noexcept {
    dlclose(library);
}

LoaderError take_loader_error(const char *) noexcept {
    return copy_of<LoaderError>(dlerror());
}

void *find_symbol(void *library, const char *name) noexcept {
    return dlsym(library, name);
}

void *find_global_symbol(const char *name) noexcept {
    return dlsym(RTLD_DEFAULT, name);
}

const void *library_base_at(const void *address) noexcept {
    return owner_of(address).dli_fbase;
}

Path library_path_at(const void *address) noexcept {
    return copy_of<Path>(owner_of(address).dli_fname);
}

size_t page_bytes() noexcept {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void *map_page() noexcept {
    void *page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page == MAP_FAILED ? nullptr : page;
}

void unmap_page(void *page) noexcept {
    munmap(page, 1);
}

void fence_threads() noexcept {
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}

void on_fork_in_child(void (*hook)()) noexcept {
    pthread_atfork(nullptr, nullptr, hook);
}

int duplicate_descriptor(int descriptor, int least) noexcept {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, least);
}

void close_descriptor(int descriptor) noexcept {
    close(descriptor);
}

// setenv may free the array that another thread is reading, so this one is new and stays for good.
bool add_variable(const char *name, const char *value) noexcept {
    for (;;) {
        char **old = __atomic_load_n(&environ, __ATOMIC_ACQUIRE);
        if (std::getenv(name) != nullptr) return true;
        size_t count = 0;
        while (old != nullptr && old[count] != nullptr) ++count;
        const size_t text_bytes = std::strlen(name) + std::strlen(value) + 2;
        const size_t size = (count + 2) * sizeof(char *) + text_bytes;
        void *memory =
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return false;
        auto **entries = static_cast<char **>(memory);
        std::copy_n(old, count, entries);
        entries[count] = reinterpret_cast<char *>(entries + count + 2);
        (void)std::snprintf(entries[count], text_bytes, "%s=%s", name, value);
        if (__atomic_compare_exchange_n(&environ, &old, entries, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
            return true;
        munmap(memory, size);
    }
}

bool has_socket_named(const char *part) noexcept {
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == nullptr) return false;
    bool is_found = false;
    while (const dirent *entry = is_found ? nullptr : readdir(descriptors)) {
        sockaddr_un name{};
        socklen_t size = sizeof name;
        const auto descriptor = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
        is_found = getsockname(descriptor, reinterpret_cast<sockaddr *>(&name), &size) == 0 &&
                   name.sun_family == AF_UNIX &&
                   memmem(name.sun_path, sizeof name.sun_path, part, std::strlen(part)) != nullptr;
    }
    closedir(descriptors);
    return is_found;
}

const char *obstacle_to(cistern_feature) noexcept {
    return nullptr;
}

}  // namespace cistern::gpu::system
