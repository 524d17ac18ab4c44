// Any allocator with malloc's interface. The configuration is "LIBRARY:ALLOCATE:FREE", such as
// libmimalloc.so.2:mi_malloc:mi_free, and the library must be linked or preloaded.
#include <dlfcn.h>

#include <sstream>

#include "benchmark/rows/host.hpp"

namespace cistern::benchmark {
namespace {

class Malloc : public OnHost {
public:
    explicit Malloc(const std::string &configuration) {
        std::istringstream parts{configuration};
        const auto next_part = [&] {
            std::string part;
            if (!std::getline(parts, part, ':')) {
                throw replay::BadInput("the configuration must be LIBRARY:ALLOCATE:FREE");
            }
            return part;
        };
        // The loader only warns of a preload that it cannot find.
        const std::string name = next_part();
        void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD);
        if (library == nullptr) throw Absent(name + " is not installed, or was not preloaded");
        const auto next_function = [&] {
            const std::string symbol = next_part();
            void *function = dlsym(library, symbol.c_str());
            if (function == nullptr) throw Absent(name + " has no " + symbol);
            return function;
        };
        allocate_ = reinterpret_cast<decltype(allocate_)>(next_function());
        free_ = reinterpret_cast<decltype(free_)>(next_function());
    }

    bool allocate(size_t size, void * /*stream*/, void **block) {
        *block = allocate_(size);
        return *block != nullptr;
    }
    bool free(void *block, void * /*stream*/, size_t /*size*/) {
        free_(block);
        return true;
    }
    static std::string error() { return "out of memory"; }

private:
    void *(*allocate_)(size_t);
    void (*free_)(void *);
};

void add_rows() {
    add_host_rows<Malloc>();
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
