#include "providers/gpu/system.hpp"

#include <io.h>
#include <windows.h>

#include <cstdio>
#include <cstring>

namespace cistern::gpu::system {
namespace {

using WidePath = std::array<wchar_t, sizeof(Path)>;

bool is_path(const char *name) noexcept {
    return std::strpbrk(name, "/\\:") != nullptr;
}

// A path becomes absolute, with backslashes, as the loader needs it.
bool widen(const char *name, WidePath &wide) noexcept {
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, name, -1, wide.data(), sizeof(Path)) ==
        0)
        return false;
    if (!is_path(name)) return true;
    const WidePath given = wide;
    return GetFullPathNameW(given.data(), sizeof(Path), wide.data(), nullptr) - 1 <
           sizeof(Path) - 1;
}

Path narrow(const WidePath &wide) noexcept {
    Path text{};
    WideCharToMultiByte(CP_UTF8, 0, wide.data(), -1, text.data(), sizeof text - 1, nullptr,
                        nullptr);
    return text;
}

HMODULE module_at(const void *address, DWORD flags) noexcept {
    HMODULE module = nullptr;
    if (address != nullptr) {
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags,
                           static_cast<const wchar_t *>(address), &module);
    }
    return module;
}

}  // namespace

// A plain name is looked for beside the program, in the folders that it has added and in System32,
// where drivers put theirs: never in the working directory or on PATH. A damaged file would
// otherwise bring up a dialog.
void *open_library(const char *name) noexcept {
    WidePath wide{};
    if (!widen(name, wide)) return nullptr;
    DWORD mode = 0;
    SetThreadErrorMode(GetThreadErrorMode() | SEM_FAILCRITICALERRORS, &mode);
    HMODULE library = LoadLibraryExW(
        wide.data(), nullptr,
        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_path(name) ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
    const DWORD error = GetLastError();
    SetThreadErrorMode(mode, nullptr);
    SetLastError(error);
    return library;
}

void *reopen_library(const char *name) noexcept {
    WidePath wide{};
    HMODULE library = nullptr;
    if (widen(name, wide)) GetModuleHandleExW(0, wide.data(), &library);
    return library;
}

void *reopen_library_at(const void *address) noexcept {
    return module_at(address, 0);
}

void close_library(void *library) noexcept {
    FreeLibrary(static_cast<HMODULE>(library));
}

LoaderError take_loader_error(const char *name) noexcept {
    const DWORD code = GetLastError();
    WidePath words{};
    FormatMessageW(
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
        nullptr, code, 0, words.data(), sizeof(Path), nullptr);
    LoaderError text{};
    (void)std::snprintf(text.data(), text.size(), "%s: %s(error %lu)", name, narrow(words).data(),
                        code);
    return text;
}

void *find_symbol(void *library, const char *name) noexcept {
    return reinterpret_cast<void *>(GetProcAddress(static_cast<HMODULE>(library), name));
}

// No DLL is global. One that the program has linked is found by its name.
void *find_global_symbol(const char *name) noexcept {
    return find_symbol(GetModuleHandleW(nullptr), name);
}

const void *library_base_at(const void *address) noexcept {
    return module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
}

Path library_path_at(const void *address) noexcept {
    WidePath wide{};
    if (HMODULE module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT))
        GetModuleFileNameW(module, wide.data(), sizeof(Path));
    return narrow(wide);
}

size_t page_bytes() noexcept {
    SYSTEM_INFO info{};
    GetSystemInfo(&info);
    return info.dwPageSize;
}

void *map_page() noexcept {
    return VirtualAlloc(nullptr, 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_page(void *page) noexcept {
    VirtualFree(page, 0, MEM_RELEASE);
}

// There is no fork, so the hook is never due.
void fence_threads() noexcept {
    FlushProcessWriteBuffers();
}

void on_fork_in_child(void (*)()) noexcept {}

int duplicate_descriptor(int descriptor, int) noexcept {
    return _dup(descriptor);
}

void close_descriptor(int descriptor) noexcept {
    _close(descriptor);
}

// Its one use is for NCCL, which Windows lacks.
bool add_variable(const char *, const char *) noexcept {
    return true;
}

bool has_socket_named(const char *) noexcept {
    return false;
}

const char *obstacle_to(cistern_feature feature) noexcept {
    if (feature == CISTERN_FEATURE_SHARING || feature == CISTERN_FEATURE_PAGE_SHARING)
        return "Cistern does not share memory between processes on Windows";
    return feature == CISTERN_FEATURE_DMA_BUF ? "Windows has no dma-buf" : nullptr;
}

}  // namespace cistern::gpu::system
