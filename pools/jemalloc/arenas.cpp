#include "pools/jemalloc/arenas.hpp"

#include <sys/types.h>

#include <algorithm>
#include <cerrno>

namespace cistern::jemalloc {
namespace {

// "arena.7.purge"
std::array<char, 64> control(unsigned arena, const char *action) {
    std::array<char, 64> name{};
    (void)std::snprintf(name.data(), name.size(), "arena.%u.%s", arena, action);
    return name;
}

}  // namespace

Arenas::Arenas(const cistern_services &services, const Library &library, Segments &segments)
    : services_{services}, library_{library}, hooks_{{}, segments} {
    // jemalloc first asks for far more than it needs, uncommitted, and when refused for just
    // enough.
    hooks_.alloc = [](ExtentHooks *hooks, void *wanted, size_t size, size_t alignment, bool *zero,
                      bool *commit, unsigned arena) -> void * {
        if (wanted != nullptr || *zero || !*commit) return nullptr;
        return static_cast<Hooks *>(hooks)->segments.lend(size, alignment, arena);
    };
    hooks_.destroy = [](ExtentHooks *hooks, void *base, size_t size, bool, unsigned) {
        static_cast<Hooks *>(hooks)->segments.take_back(base, size);
    };
    hooks_.dalloc = [](ExtentHooks *hooks, void *base, size_t size, bool, unsigned arena) {
        hooks->destroy(hooks, base, size, true, arena);
        return false;
    };
    hooks_.split = [](auto...) { return false; };
    hooks_.merge = [](auto...) { return false; };
}

Arenas::~Arenas() {
    for (const unsigned arena : all()) library_.run(control(arena, "destroy").data());
}

// Its metadata stays in jemalloc's own memory, since the host may be unable to touch the pool's.
cistern_status Arenas::create() {
    ArenaConfig config{&hooks_, false};
    unsigned &index = indices_[count_];
    size_t size = sizeof index;
    const int error =
        library_.mallctl("experimental.arenas_create_ext", &index, &size, &config, sizeof config);
    if (error == ENOENT) {
        const char *version = "?";
        library_.read("version", version);
        return services_.fail(CISTERN_UNAVAILABLE, "jemalloc %s is too old; install 5.3 or later",
                              version);
    }
    if (error != 0) {
        return services_.fail(CISTERN_OUT_OF_MEMORY,
                              "jemalloc can make no more arenas (error %d); close other pools",
                              error);
    }
    ++count_;
    // The pool says when, so no thread of jemalloc's own ever calls a hook.
    for (const char *decay : {"dirty_decay_ms", "muzzy_decay_ms"})
        library_.write(control(index, decay).data(), ssize_t{-1});
    return CISTERN_OK;
}

cistern_status Arenas::assign(unsigned &arena) {
    const size_t wanted =
        std::clamp<size_t>(std::thread::hardware_concurrency(), 1, indices_.size());
    if (assigned_ == count_ && count_ < wanted) {
        const cistern_status status = create();
        if (count_ == 0) return status;
    }
    arena = indices_[assigned_++ % count_];
    return CISTERN_OK;
}

void Arenas::purge() const {
    for (const unsigned arena : all()) library_.run(control(arena, "purge").data());
}

}  // namespace cistern::jemalloc
