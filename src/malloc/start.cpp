// Opening the pool that CISTERN_MALLOC names. Until then, and if that fails, glibc serves
// everything.
#include <cistern/plugin/plugin.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "src/malloc/state.hpp"

namespace cistern::preload {
namespace {

constexpr const char *pool_variable = "CISTERN_MALLOC";
constexpr const char *threshold_variable = "CISTERN_MALLOC_THRESHOLD";

const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value == nullptr || *value == '\0' ? nullptr : value;
}

// A size is read as in any spec by being the key of a provider, which does nothing else.
constinit size_t size_that_was_read = 0;
constexpr cistern_option size_key{sizeof size_key, "size", CISTERN_OPTION_SIZE, nullptr, nullptr};
constexpr cistern_provider_ops reader_ops{
    .struct_size = sizeof reader_ops,
    .options = &size_key,
    .option_count = 1,
    .create =
        [](const cistern_provider_args *args, void **) {
            size_that_was_read = args->services->option_number(args->options, size_key.key);
            return CISTERN_OK;
        },
    .destroy = [](void *) {},
    .describe =
        [](void *, cistern_provider_info *info) {
            info->kind = CISTERN_MEMORY_HOST;
            return CISTERN_OK;
        },
    .alloc = [](void *, size_t, void **) { return CISTERN_OUT_OF_MEMORY; },
    .free = [](void *, void *, size_t) { return CISTERN_UNKNOWN_POINTER; },
    .get_group = nullptr,
    .available = nullptr,
};
constexpr cistern_plugin reader{sizeof reader, CISTERN_PLUGIN_ABI_VERSION, "threshold", &reader_ops,
                                nullptr};

bool read_size(const char *text, size_t &bytes) {
    cistern_provider *provider = nullptr;
    if (std::strpbrk(text, ",%") != nullptr || cistern_plugin_register(&reader) != CISTERN_OK ||
        cistern_provider_create((std::string{"threshold,size="} + text).c_str(), nullptr,
                                &provider) != CISTERN_OK)
        return false;
    cistern_provider_release(provider);
    bytes = size_that_was_read;
    return true;
}

// Null if it suits.
const char *objection_to(const cistern_provider_info &info) {
    if (info.kind != CISTERN_MEMORY_HOST) return "it must name plain host memory";
    if ((info.flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0)
        return "it names a shared mapping, in which a forked child would corrupt its parent's heap";
    if (std::string_view{info.name} == "fixed") return "no buffer exists before a program starts";
    return nullptr;
}

void give_up(const char *name, const char *cause) {
    (void)dprintf(STDERR_FILENO,
                  "libcistern_malloc: %s is refused, so glibc's malloc is used: %s\n", name, cause);
}

void open_pool() {
    size_t threshold_bytes = 0;
    if (const char *text = variable(threshold_variable);
        text != nullptr && !read_size(text, threshold_bytes))
        return give_up(threshold_variable, "it must be a size, such as 64KiB");
    const char *spec = variable(pool_variable);
    if (spec == nullptr) spec = "os";
    cistern_pool *pool = nullptr;
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    // Other pools lack that key, and the user may have given it.
    const std::string tight = std::string{spec} + ",slab_limit=4KiB";
    if ((cistern_pool_open(tight.c_str(), &pool) != CISTERN_OK &&
         cistern_pool_open(spec, &pool) != CISTERN_OK) ||
        cistern_provider_describe(cistern_pool_provider(pool), &info) != CISTERN_OK)
        return give_up(pool_variable, cistern_last_error());
    if (const char *objection = objection_to(info)) {
        cistern_pool_close(pool);
        return give_up(pool_variable, objection);
    }
    // A fork pauses the pool, and glibc may allocate on that thread before it resumes.
    const auto enter = [] { self.is_inside = true; };
    if (pthread_atfork(enter, leave, leave) != 0) return give_up(pool_variable, "out of memory");
    const std::string_view name = info.name;
    settings.is_anonymous = name == "os" || name.starts_with("numa");
    settings.drops_pages = settings.is_anonymous &&
                           info.granularity_bytes == static_cast<size_t>(getpagesize()) &&
                           strcasestr(spec, "prefault") == nullptr;
    settings.pool = pool;
    settings.threshold_bytes = threshold_bytes;
}

[[gnu::constructor]] void start() {
    static constinit std::atomic<bool> has_started{false};
    if (has_started.exchange(true)) return;
    const int before = errno;
    self.is_inside = true;
    open_pool();
    leave();
    errno = before;
}

}  // namespace

void *from_glibc(const char *name) {
    Dl_info glibc{};
    dladdr(reinterpret_cast<void *>(__libc_malloc), &glibc);
    return dlsym(dlopen(glibc.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

}  // namespace cistern::preload

// What pthread_atfork calls. The pool's handlers must be the oldest, so that it pauses last:
// another library's may wait for a lock whose holder is in malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int __register_atfork(void (*prepare)(), void (*parent)(),
                                                                void (*child)(), void *module) {
    cistern::preload::start();
    const auto next = reinterpret_cast<decltype(&__register_atfork)>(dlsym(RTLD_NEXT, __func__));
    return next(prepare, parent, child, module);
}
