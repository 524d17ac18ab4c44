// The CUDA driver's own pool, with the configuration "pool". With "none" there is no allocator:
// the rows name the device and run the kernels alone.
#include "benchmark/rows/device.hpp"

namespace cistern::benchmark {
namespace {

class DriverPool : public OnGpu {
public:
    // By default the pool gives its memory back at every synchronisation. NVIDIA advises lifting
    // that threshold where a process has the GPU to itself.
    explicit DriverPool(const std::string & /*configuration*/) {
        constexpr int release_threshold = 4;
        uint64_t threshold_bytes = UINT64_MAX;
        gpu().call("cuDeviceGetDefaultMemPool", &pool_, gpu().device());
        gpu().call("cuMemPoolSetAttribute", pool_, release_threshold,
                   static_cast<void *>(&threshold_bytes));
    }
    DriverPool(const DriverPool &) = delete;
    DriverPool &operator=(const DriverPool &) = delete;
    ~DriverPool() { trim_(pool_, 0); }

    bool allocate(size_t size, void *stream, void **block) {
        *block = nullptr;
        return size == 0 || succeeded(allocate_(block, size, stream));
    }

    bool free(void *block, void *stream, size_t /*size*/) {
        return block == nullptr || succeeded(free_(block, stream));
    }

    // It asks what cistern_query answers: the start, the size, the kind and the device.
    bool query(const void *pointer) {
        std::array attributes{11, 12, 2, 9};
        uint64_t start = 0;
        size_t size = 0;
        unsigned kind = 0;
        int device = 0;
        std::array<void *, 4> answers{&start, &size, &kind, &device};
        return query_(attributes.size(), attributes.data(), answers.data(), pointer) == 0 &&
               kind != 0;
    }

    static std::string error() { return gpu().describe_error("the driver's pool", failure); }

private:
    static bool succeeded(CudaResult result) {
        if (result != 0) failure = result;
        return result == 0;
    }

    static inline thread_local CudaResult failure = 0;

    template <typename... Parameters>
    using Function = CudaResult (*)(Parameters...);

    Function<void **, size_t, void *> allocate_ =
        gpu().function<void **, size_t, void *>("cuMemAllocAsync");
    Function<void *, void *> free_ = gpu().function<void *, void *>("cuMemFreeAsync");
    Function<void *, size_t> trim_ = gpu().function<void *, size_t>("cuMemPoolTrimTo");
    Function<unsigned, int *, void **, const void *> query_ =
        gpu().function<unsigned, int *, void **, const void *>("cuPointerGetAttributes");
    void *pool_ = nullptr;
};

void add_rows() {
    if (options().configuration == "pool") {
        add_gpu_rows<DriverPool>();
    } else if (options().configuration == "none") {
        add_row("device", [](State &state) {
            while (state.KeepRunning()) state.SetLabel(gpu().describe_device());
        });
        add_trace_rows("pending", kernels_alone);
    } else {
        throw replay::BadInput("the configuration must be pool or none");
    }
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
