#include "pools/jemalloc/library.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <span>

// A program that has jemalloc linked in statically exports none of it.
extern "C" {
[[gnu::weak]] cistern::jemalloc::Mallocx mallocx;
[[gnu::weak]] cistern::jemalloc::Dallocx dallocx;
[[gnu::weak]] cistern::jemalloc::Sdallocx sdallocx;
[[gnu::weak]] cistern::jemalloc::Mallctl mallctl;
}

namespace cistern::jemalloc {
namespace {

constexpr std::array<const char *, 3> usual_prefixes{"", "je_", "local"};
// The first can be opened at any time.
constexpr std::array<const char *, 2> usual_files{"libjemalloclocal.so.2", "libjemalloc.so.2"};

using Names = std::span<const char *const>;

template <typename Function>
bool bind(void *handle, const char *prefix, const char *name, Function *&function) {
    std::array<char, 128> symbol{};
    (void)std::snprintf(symbol.data(), symbol.size(), "%s%s", prefix, name);
    function = reinterpret_cast<Function *>(dlsym(handle, symbol.data()));
    return function != nullptr;
}

bool bind_all(void *handle, Names prefixes, Library &library) {
    for (const char *prefix : prefixes) {
        if (bind(handle, prefix, "mallctl", library.mallctl) &&
            bind(handle, prefix, "mallocx", library.mallocx) &&
            bind(handle, prefix, "dallocx", library.dallocx) &&
            bind(handle, prefix, "sdallocx", library.sdallocx))
            return true;
    }
    return false;
}

bool find_in_process(Names prefixes, Library &library) {
    library = {::mallocx, ::dallocx, ::sdallocx, ::mallctl};
    if (*prefixes.front() == '\0' && library.mallctl != nullptr) return true;
    if (bind_all(RTLD_DEFAULT, prefixes, library)) return true;
    for (const char *file : usual_files) {
        void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
        if (handle != nullptr && bind_all(handle, prefixes, library)) return true;
    }
    return false;
}

cistern_status open(const cistern_services &services, const char *file, Names prefixes,
                    Library &library) {
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle != nullptr) {
        if (bind_all(handle, prefixes, library)) return CISTERN_OK;
        return services.fail(CISTERN_UNAVAILABLE,
                             "%s has no %smallctl; give the prefix of its functions as %s", file,
                             prefixes.front(), prefix_key);
    }
    const char *cause = dlerror();
    const bool lacks_storage = std::strstr(cause, "static TLS") != nullptr;
    return services.fail(
        CISTERN_UNAVAILABLE, "cannot load jemalloc: %s; %s, or name a file with %s", cause,
        lacks_storage ? "this build loads only at a program's start, so link the program with "
                        "-ljemalloc (which replaces its malloc), or set "
                        "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096, or install a build "
                        "made with --disable-initial-exec-tls, such as libjemalloc-local"
                      : "install jemalloc 5.3 or later",
        library_key);
}

}  // namespace

cistern_status Library::find(const cistern_services &services, const cistern_options *options) {
    const char *file = services.option_text(options, library_key);
    const char *prefix = services.option_text(options, prefix_key);
    const Names prefixes = prefix == nullptr ? Names{usual_prefixes} : Names{&prefix, 1};
    if (file != nullptr) return open(services, file, prefixes, *this);
    if (find_in_process(prefixes, *this)) return CISTERN_OK;
    cistern_status status = CISTERN_UNAVAILABLE;
    for (const char *usual : usual_files) {
        if (status != CISTERN_OK) status = open(services, usual, prefixes, *this);
    }
    return status;
}

}  // namespace cistern::jemalloc
