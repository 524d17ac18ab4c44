// Opening the pool that CISTERN_MALLOC names. Until then, and if that fails, glibc serves
// everything.
#include <cistern/cistern.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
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

// Smaller slabs suit a malloc better than the heap's own. Other pools lack that key.
bool open_with_defaults(const char *spec, cistern_pool *&pool) {
    bool is_given = false;
    const auto look = [](const cistern_setting *setting, void *found) {
        *static_cast<bool *>(found) |= std::string_view{setting->key} == "slab_limit";
    };
    return cistern_spec_visit(spec, look, &is_given) == CISTERN_OK &&
           ((!is_given && cistern_pool_open((std::string{spec} + ",slab_limit=4KiB").c_str(),
                                            &pool) == CISTERN_OK) ||
            cistern_pool_open(spec, &pool) == CISTERN_OK);
}

// Shows whether the pool can give memory at all, and whether its pages are made at once.
bool try_a_block(cistern_pool *pool, bool &is_resident) {
    const auto page_bytes = static_cast<size_t>(getpagesize());
    void *block = nullptr;
    if (cistern_alloc(pool, page_bytes, page_bytes, &block) != CISTERN_OK) return false;
    unsigned char state = 1;
    mincore(block, page_bytes, &state);
    is_resident = (state & 1) != 0;
    return cistern_free(block) == CISTERN_OK;
}

void open_pool() {
    size_t threshold_bytes = 0;
    if (const char *text = variable(threshold_variable);
        text != nullptr && cistern_size_parse(text, &threshold_bytes) != CISTERN_OK)
        return give_up(threshold_variable, "it must be a size, such as 64KiB");
    const char *spec = variable(pool_variable);
    cistern_pool *pool = nullptr;
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    if (!open_with_defaults(spec == nullptr ? "os" : spec, pool) ||
        cistern_provider_describe(cistern_pool_provider(pool), &info) != CISTERN_OK)
        return give_up(pool_variable, cistern_last_error());
    const char *objection = objection_to(info);
    bool is_resident = false;
    if (objection == nullptr && !try_a_block(pool, is_resident)) objection = cistern_last_error();
    // A fork pauses the pool, and glibc or an older handler may allocate on that thread meanwhile.
    const auto enter = [] { self.is_inside = true; };
    if (objection == nullptr && pthread_atfork(enter, leave, leave) != 0)
        objection = "out of memory";
    if (objection != nullptr) {
        give_up(pool_variable, objection);
        cistern_pool_close(pool);
        return;
    }
    const std::string_view name = info.name;
    settings.is_anonymous = name == "os" || name.starts_with("numa");
    settings.drops_pages = settings.is_anonymous && !is_resident &&
                           info.granularity_bytes == static_cast<size_t>(getpagesize());
    settings.pool = pool;
    settings.threshold_bytes = threshold_bytes;
}

// This call starts Cistern, which then registers its fork handlers.
void start_cistern() {
    static constinit std::atomic<bool> has_started{false};
    if (!has_started.exchange(true)) cistern_log_set_callback(nullptr, nullptr);
}

[[gnu::constructor]] void start() {
    const int before = errno;
    self.is_inside = true;
    start_cistern();
    glibc();
    open_pool();
    leave();
    errno = before;
}

template <typename Function>
void find(void *library, const char *name, Function *&function) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
}

}  // namespace

// Only a call from before the start does the looking up, which takes the loader's lock.
const Glibc &glibc() {
    static constinit Glibc functions{};
    static constinit std::atomic<bool> is_found{false};
    if (is_found) return functions;
    Dl_info place{};
    dladdr(reinterpret_cast<void *>(__libc_malloc), &place);
    void *library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    find(library, "malloc_usable_size", functions.usable_size);
    find(library, "malloc_trim", functions.trim);
    find(RTLD_NEXT, "__register_atfork", functions.register_atfork);
    is_found = true;
    return functions;
}

}  // namespace cistern::preload

// What pthread_atfork calls. The pool's handlers must be the oldest, so that it pauses last:
// another library's may wait for a lock whose holder is in malloc.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int __register_atfork(void (*prepare)(), void (*parent)(),
                                                                void (*child)(), void *module) {
    cistern::preload::start_cistern();
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): glibc has it.
    return cistern::preload::glibc().register_atfork(prepare, parent, child, module);
}
