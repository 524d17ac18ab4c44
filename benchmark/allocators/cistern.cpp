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

cistern_memory_kind kind_of(const std::string &spec) {
    const replay::Pool pool = replay::open_pool(spec);
    void *block = nullptr;
    replay::check(cistern_alloc(pool.get(), 1, 0, &block));
    cistern_block_info info{};
    info.struct_size = sizeof info;
    replay::check(cistern_query(block, &info));
    replay::check(cistern_free(block));
    return info.kind;
}

// What the program's spec gives.
struct GpuMemory {
    // The driver grants more managed memory than the device has, and using it can hang the GPU.
    GpuMemory() {
        const size_t free_bytes = gpu().free_bytes();
        kind = kind_of(spec);
        if (kind == CISTERN_MEMORY_MANAGED && AnyPool{spec}.stats().limit_bytes > free_bytes) {
            spec += ",limit=" + std::to_string(free_bytes);
        }
    }

    std::string spec = options().configuration;
    cistern_memory_kind kind;
};

const GpuMemory &gpu_memory() {
    static const GpuMemory memory;
    return memory;
}

struct DevicePool : AnyPool, OnGpu {
    explicit DevicePool(const std::string & /*configuration*/) : AnyPool(gpu_memory().spec) {}

    static bool in_device_memory() { return gpu_memory().kind == CISTERN_MEMORY_DEVICE; }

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
