// What every process under cistern run loads. It needs only the C library, and does nothing until
// the program calls a GPU's driver; it then loads the hooks, and Cistern with them.
//
// A sanitizer calls dlsym before its own malloc and string functions work, so that path uses none.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "src/run/common/symbols.hpp"

#define CISTERN_RUN_DEFINE(vendor, name, since)                                               \
    Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
              Word k, Word l, Word m, Word n) {                                               \
        return enter(Symbol::name, {a, b, c, d, e, f, g, h, i, j, k, l, m, n});               \
    }
#define CISTERN_RUN_ADDRESS(vendor, name, since) &(name),

namespace cistern::run {
namespace {

Word enter(Symbol symbol, const Words &words);

CISTERN_RUN_UNEXPORTED(CISTERN_RUN_DEFINE)

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
CISTERN_RUN_EXPORTED(CISTERN_RUN_DEFINE)
}
#pragma GCC visibility pop

namespace {

using LookUp = void *(*)(void *, const char *);
using Locate = int (*)(const void *, Dl_info *);
using Path = std::array<char, PATH_MAX>;

constexpr decltype(&cuMemFree_v2) hooks[]{CISTERN_RUN_SYMBOLS(CISTERN_RUN_ADDRESS)};

struct Library {
    const char *telling_name;  // of a function that every release has
    const char *sonames[3];
    Word absent;  // the status of a call that it lacks
};

constexpr Library libraries[]{
    {"cuMemAlloc_v2", {"libcuda.so.1"}, 500},
    {"hipMalloc", {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}, 500},
    {"zeMemAllocDevice", {"libze_loader.so.1"}, 0x78000003},
    {"umfPoolCreate", {"libumf.so.1"}, 7},
};

constinit std::atomic<void *> handles[std::size(libraries)]{};
constinit std::atomic<void *> originals[symbol_count]{};

const Library &library_of(Vendor vendor) {
    return libraries[static_cast<size_t>(vendor)];
}

template <typename Function>
Function next_definition(const char *name) {
    static constinit std::atomic<void *> found{nullptr};
    for (const char *version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
        if (found == nullptr) found = dlvsym(RTLD_NEXT, name, version);
    }
    return reinterpret_cast<Function>(found.load());
}

LookUp next_dlsym() {
    return next_definition<LookUp>("dlsym");
}

bool is_same(const char *one, const char *other) {
    while (*one != '\0' && *one == *other) ++one, ++other;
    return *one == *other;
}

// Each of these is symbol_count if there is none.
size_t index_named(const char *name) {
    size_t index = 0;
    while (index < symbol_count && !is_same(symbol_facts[index].name, name)) ++index;
    return index;
}

size_t index_of_hook(const void *address) {
    size_t index = 0;
    while (index < symbol_count && reinterpret_cast<void *>(hooks[index]) != address) ++index;
    return index;
}

void *open_if_it_has(const char *file, const char *name, int flags) {
    void *handle = dlopen(file, RTLD_LAZY | flags);
    if (handle == nullptr) return nullptr;
    const void *found = next_dlsym()(handle, name);
    if (found != nullptr && index_of_hook(found) == symbol_count) return handle;
    dlclose(handle);
    return nullptr;
}

// A wheel gives the libraries that it brings along other names. The loader must not be called from
// inside its own walk, so each name takes a walk.
void *any_loaded_with(const char *name) {
    struct Walk {
        size_t to_skip;
        Path file;
    };
    const auto visit = [](dl_phdr_info *object, size_t /*size*/, void *data) {
        auto &[to_skip, file] = *static_cast<Walk *>(data);
        if (to_skip-- != 0) return 0;
        (void)std::snprintf(file.data(), file.size(), "%s", object->dlpi_name);
        return 1;
    };
    for (size_t nth = 1;; ++nth) {
        Walk walk{nth, {}};
        if (dl_iterate_phdr(visit, &walk) == 0) return nullptr;
        if (void *handle = open_if_it_has(walk.file.data(), name, RTLD_NOLOAD)) return handle;
    }
}

// A program may call the driver through a stub of its own that would have loaded it. That stub has
// the same names, so it must not be taken for the driver where the real one can be had.
void *handle_of(Vendor vendor, bool is_called) {
    std::atomic<void *> &known = handles[static_cast<size_t>(vendor)];
    const Library &library = library_of(vendor);
    void *handle = known;
    const auto try_sonames = [&](int flags) {
        for (const char *soname : library.sonames) {
            if (handle == nullptr && soname != nullptr)
                handle = open_if_it_has(soname, library.telling_name, flags);
        }
    };
    try_sonames(RTLD_NOLOAD);
    if (is_called && vendor == Vendor::cuda) try_sonames(RTLD_LOCAL);
    if (is_called && handle == nullptr) handle = any_loaded_with(library.telling_name);
    void *none = nullptr;
    known.compare_exchange_strong(none, handle);
    return known;
}

void *find(Vendor vendor, const char *name, bool is_called) {
    void *handle = handle_of(vendor, is_called);
    void *found = handle == nullptr ? nullptr : next_dlsym()(handle, name);
    dlerror();
    return found;
}

void *original_at(size_t index, bool is_called) {
    std::atomic<void *> &original = originals[index];
    if (original == nullptr) {
        if (void *found = find(symbol_facts[index].vendor, symbol_facts[index].name, is_called))
            original = found;
    }
    return original;
}

Word pass_on(Symbol /*symbol*/, void *original, const Words &words) {
    return call_with(original, words);
}

auto *load_hooks() {
    Dl_info own{};
    next_definition<Locate>("dladdr")(reinterpret_cast<void *>(&pass_on), &own);
    const char *slash = std::strrchr(own.dli_fname, '/');
    Path file{};
    (void)std::snprintf(file.data(), file.size(), "%.*s" CISTERN_RUN_HOOKS,
                        slash == nullptr ? 0 : static_cast<int>(slash + 1 - own.dli_fname),
                        own.dli_fname);
    void *handle = dlopen(file.data(), RTLD_NOW | RTLD_LOCAL);
    if (handle != nullptr)
        return reinterpret_cast<decltype(&pass_on)>(next_dlsym()(handle, "cistern_run_dispatch"));
    (void)dprintf(STDERR_FILENO, "cistern: this process runs without Cistern: %s\n", dlerror());
    return &pass_on;
}

Word enter(Symbol symbol, const Words &words) {
    static constinit std::atomic<decltype(&pass_on)> dispatch{nullptr};
    const auto index = static_cast<size_t>(symbol);
    void *original = original_at(index, true);
    if (original == nullptr) return library_of(symbol_facts[index].vendor).absent;
    if (dispatch == nullptr) dispatch = load_hooks();
    return dispatch.load()(symbol, original, words);
}

bool is_in_scope_of(const void *caller, const char *name) {
    Dl_info library{};
    void *handle = next_definition<Locate>("dladdr")(caller, &library) == 0
                       ? nullptr
                       : open_if_it_has(library.dli_fname, name, RTLD_NOLOAD);
    return handle != nullptr && dlclose(handle) == 0;
}

// UCX rewrites the first instructions of what it finds, to hear of each allocation and free. It
// must hear of the pools' too, and without that it registers memory anew for each message. In its
// other modes it stands before what it finds, and so must find the hooks.
bool is_patching_ucx(const void *caller) {
    const char *mode = getenv("UCX_MEM_CUDA_HOOK_MODE");
    Dl_info library{};
    return mode != nullptr && is_same(mode, "bistro") &&
           next_definition<Locate>("dladdr")(caller, &library) != 0 &&
           std::strstr(library.dli_fname, "/libucm") != nullptr;
}

// The program's own look-up comes last, so that dlerror tells of that one.
[[gnu::noinline]] void *look_up_hooked(void *handle, const char *name) {
    const size_t index = index_named(name);
    auto *hook = reinterpret_cast<void *>(hooks[index]);
    // Wheels rename HIP's library, and it has no stubs.
    void *original = original_at(index, symbol_facts[index].vendor == Vendor::hip);
    if (original != nullptr && is_patching_ucx(__builtin_return_address(0))) return original;
    void *found = next_dlsym()(handle, name);
    if (found == hook &&
        (handle != RTLD_DEFAULT || !is_in_scope_of(__builtin_return_address(0), name)))
        found = next_dlsym()(RTLD_NEXT, name);
    return found != nullptr && found == original ? hook : found;
}

}  // namespace

void *cistern_run_find(Vendor vendor, const char *name) {
    return find(vendor, name, true);
}

void *cistern_run_hook(Symbol symbol) {
    return reinterpret_cast<void *>(hooks[static_cast<size_t>(symbol)]);
}

void *cistern_run_original(void *address) {
    const size_t index = index_of_hook(address);
    return index == symbol_count ? address : original_at(index, true);
}

}  // namespace cistern::run

// What the C library searches depends on who calls it, so this must end in a jump, not a call.
extern "C" [[gnu::visibility("default")]] void *dlsym(void *handle, const char *name) noexcept {
    using namespace cistern::run;
    const bool is_hooked = handle != RTLD_NEXT && index_named(name) != symbol_count;
    return (is_hooked ? look_up_hooked : next_dlsym())(handle, name);
}

// Programs find the driver's file from one of its functions.
extern "C" [[gnu::visibility("default")]] int dladdr(const void *address, Dl_info *info) noexcept {
    using namespace cistern::run;
    const size_t index = index_of_hook(address);
    const void *original = index == symbol_count ? nullptr : original_at(index, false);
    return next_definition<Locate>("dladdr")(original == nullptr ? address : original, info);
}
