// What the GPU providers ask of the operating system.
#pragma once

#include <cistern/plugin/plugin.h>

#include <array>

namespace cistern::gpu::system {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

// Each of these takes a reference to a library, or gives null. Only the first loads one.
void *open_library(const char *name) noexcept;
void *reopen_library(const char *name) noexcept;
void *reopen_library_at(const void *address) noexcept;
void close_library(void *library) noexcept;

// Why open_library has just failed. Taking it also keeps it from the host program.
using LoaderError = std::array<char, 512>;
LoaderError take_loader_error(const char *name = "") noexcept;

// It may be that of a library which this one depends on.
void *find_symbol(void *library, const char *name) noexcept;
// Among the program's own symbols and those of the libraries that it has made global.
void *find_global_symbol(const char *name) noexcept;

// These are null and empty for an address in no library.
using Path = std::array<char, 4096>;
const void *library_base_at(const void *address) noexcept;
Path library_path_at(const void *address) noexcept;

size_t page_bytes() noexcept;
// One private page, or null.
void *map_page() noexcept;
void unmap_page(void *page) noexcept;

// As cistern_services::fence_threads, for a hook that may outlast the core.
void fence_threads() noexcept;

void on_fork_in_child(void (*hook)()) noexcept;

// A copy that no program inherits, numbered from least on if the system lets one choose; or -1.
int duplicate_descriptor(int descriptor, int least) noexcept;
void close_descriptor(int descriptor) noexcept;

// Sets an environment variable, unless it is set. Other threads may be reading theirs. False if
// there is no memory for it.
bool add_variable(const char *name, const char *value) noexcept;

// Whether one of the process's local sockets has this in its name.
bool has_socket_named(const char *part) noexcept;

// Why no driver can have the feature on this system, or null.
const char *obstacle_to(cistern_feature feature) noexcept;

}  // namespace cistern::gpu::system
