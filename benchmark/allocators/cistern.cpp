// Cistern. The configuration is a spec of the provider os or cuda.
#include "benchmark/rows/device.hpp"
#include "benchmark/rows/host.hpp"
#include "src/replay/pool.hpp"

namespace cistern::benchmark {
namespace {

class AnyPool {
public:
    explicit AnyPool(const std::string &spec) : pool_(replay::open_pool(spec)) {}

    static bool query(const void *pointer) {
        cistern_block_info info;
        info.struct_size = sizeof info;
        return cistern_query(pointer, &info) == CISTERN_OK;
    }

    cistern_stats stats() {
        cistern_stats result{};
        result.struct_size = sizeof result;
        replay::check(cistern_pool_stats(pool_.get(), &result));
        return result;
    }

    static std::string error() { return cistern_last_error(); }

protected:
    replay::Pool pool_;
};

struct HostPool : AnyPool, OnHost {
    using AnyPool::AnyPool;

    bool allocate(size_t size, void * /*stream*/, void **block) {
        return cistern_alloc(pool_.get(), size, 0, block) == CISTERN_OK;
    }
    static bool free(void *block, void * /*stream*/, size_t /*size*/) {
        return cistern_free(block) == CISTERN_OK;
    }
};

struct DevicePool : AnyPool, OnGpu {
    using AnyPool::AnyPool;

    bool allocate(size_t size, void *stream, void **block) {
        return cistern_alloc_async(pool_.get(), size, 0, stream, block) == CISTERN_OK;
    }
    static bool free(void *block, void *stream, size_t /*size*/) {
        return cistern_free_async(block, stream) == CISTERN_OK;
    }
};

void add_rows() {
    if (options().configuration.starts_with("cuda")) {
        add_gpu_rows<DevicePool>();
    } else if (options().configuration.starts_with("os")) {
        add_host_rows<HostPool>();
        add_trace_rows("trace", replay_on_host<HostPool>);
    } else {
        throw replay::BadInput("the configuration must be a spec that starts with os or cuda");
    }
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
