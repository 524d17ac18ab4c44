// jemalloc as any program must call it for memory of its own choosing: an arena, with a cache for
// each thread. The configuration is the library, which must be linked or preloaded.
#include <dlfcn.h>

#include "benchmark/rows/host.hpp"
#include "pools/jemalloc/api.hpp"

namespace cistern::benchmark {
namespace {

class Arena : public OnHost {
public:
    explicit Arena(const std::string &name) {
        void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD);
        if (library == nullptr) throw Absent(name + " is not installed, or was not preloaded");
        mallocx_ = reinterpret_cast<jemalloc::Mallocx *>(dlsym(library, "mallocx"));
        dallocx_ = reinterpret_cast<jemalloc::Dallocx *>(dlsym(library, "dallocx"));
        mallctl_ = reinterpret_cast<jemalloc::Mallctl *>(dlsym(library, "mallctl"));
        if (mallctl_ == nullptr) throw Absent(name + " has no mallctl");
    }

    bool allocate(size_t size, void * /*stream*/, void **block) const {
        *block = mallocx_(std::max<size_t>(size, 1), flags());
        return *block != nullptr;
    }
    bool free(void *block, void * /*stream*/, size_t /*size*/) const {
        dallocx_(block, flags());
        return true;
    }
    static std::string error() { return "out of memory"; }

private:
    [[nodiscard]] unsigned create(const char *control) const {
        unsigned index = 0;
        size_t size = sizeof index;
        if (mallctl_(control, &index, &size, nullptr, 0) != 0) throw replay::Failure(control);
        return index;
    }

    [[nodiscard]] int flags() const {
        static constinit thread_local int own = 0;
        if (own == 0) [[unlikely]] {
            own = jemalloc::arena_flag(create("arenas.create")) |
                  jemalloc::cache_flag(create("tcache.create"));
        }
        return own;
    }

    jemalloc::Mallocx *mallocx_;
    jemalloc::Dallocx *dallocx_;
    jemalloc::Mallctl *mallctl_;
};

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    using namespace cistern::benchmark;
    return run_program(argc, argv, add_host_rows<Arena>);
}
