// UMF. The configuration is "cuda" for its disjoint pool on device memory, "cuda-ur" for the same
// with Unified Runtime's settings, or one of its pools on host memory: "scalable", "jemalloc" or
// "disjoint".
#include <umf/pools/pool_disjoint.h>
#include <umf/pools/pool_scalable.h>
#include <umf/providers/provider_cuda.h>
#include <umf/providers/provider_os_memory.h>

#include "benchmark/rows/device.hpp"
#include "benchmark/rows/host.hpp"

// Every build exports this, but one without jemalloc has no header for it, and returns null.
extern "C" const umf_memory_pool_ops_t *umfJemallocPoolOps();

namespace cistern::benchmark {
namespace {

void check(umf_result_t result) {
    if (result != UMF_RESULT_SUCCESS) throw replay::Failure("UMF error " + std::to_string(result));
}

umf_memory_provider_handle_t create_provider(bool on_gpu) {
    umf_memory_provider_handle_t provider = nullptr;
    if (on_gpu) {
        umf_cuda_memory_provider_params_handle_t parameters = nullptr;
        void *context = nullptr;
        gpu().call("cuCtxGetCurrent", &context);
        check(umfCUDAMemoryProviderParamsCreate(&parameters));
        check(umfCUDAMemoryProviderParamsSetContext(parameters, context));
        check(umfCUDAMemoryProviderParamsSetDevice(parameters, gpu().device()));
        check(umfCUDAMemoryProviderParamsSetMemoryType(parameters, UMF_MEMORY_TYPE_DEVICE));
        check(umfMemoryProviderCreate(umfCUDAMemoryProviderOps(), parameters, &provider));
        umfCUDAMemoryProviderParamsDestroy(parameters);
    } else {
        umf_os_memory_provider_params_handle_t parameters = nullptr;
        check(umfOsMemoryProviderParamsCreate(&parameters));
        check(umfMemoryProviderCreate(umfOsMemoryProviderOps(), parameters, &provider));
        umfOsMemoryProviderParamsDestroy(parameters);
    }
    return provider;
}

struct DisjointSettings {
    size_t largest_pooled_bytes;
    size_t idle_slabs_per_bucket;
    size_t least_bucket_bytes;
    size_t least_slab_bytes;
};

// Left as it comes, the pool sends each block above 2 MiB to the provider, and keeps four slabs.
constexpr DisjointSettings every_size_on_host{size_t{1} << 40, 1024, 16, 64 << 10};
constexpr DisjointSettings every_size_on_gpu{size_t{1} << 40, 1024, 256, 2 << 20};
// The defaults of its DisjointPoolAllConfigs for device memory. They put no cap on the whole pool.
constexpr DisjointSettings unified_runtime{4 << 20, 4, 512, 64 << 10};

// UMF has no stream order: a freed block may be handed out at once, on any stream.
template <typename Place>
class UmfPool : public Place {
public:
    explicit UmfPool(const std::string &configuration) {
        if (configuration == "scalable") {
            create_scalable();
        } else if (configuration == "jemalloc") {
            create(umfJemallocPoolOps(), nullptr);
        } else if (configuration == "cuda-ur") {
            create_disjoint(unified_runtime);
        } else {
            create_disjoint(Place::on_gpu ? every_size_on_gpu : every_size_on_host);
        }
    }
    UmfPool(const UmfPool &) = delete;
    UmfPool &operator=(const UmfPool &) = delete;
    ~UmfPool() { umfPoolDestroy(pool_); }

    bool allocate(size_t size, void * /*stream*/, void **block) {
        *block = umfPoolMalloc(pool_, size);
        return *block != nullptr || size == 0;
    }
    bool free(void *block, void * /*stream*/, size_t /*size*/) {
        return umfPoolFree(pool_, block) == UMF_RESULT_SUCCESS;
    }
    bool query(const void *pointer) {
        umf_memory_pool_handle_t owner = nullptr;
        return umfPoolByPtr(pointer, &owner) == UMF_RESULT_SUCCESS && owner == pool_;
    }
    std::string error() {
        return "UMF error " + std::to_string(umfPoolGetLastAllocationError(pool_));
    }

private:
    void create(const umf_memory_pool_ops_t *ops, const void *parameters) {
        if (ops == nullptr) throw Absent("this build of UMF leaves that pool out");
        check(umfPoolCreate(ops, create_provider(Place::on_gpu), parameters,
                            UMF_POOL_CREATE_FLAG_OWN_PROVIDER, &pool_));
    }

    void create_scalable() {
        umf_scalable_pool_params_handle_t parameters = nullptr;
        check(umfScalablePoolParamsCreate(&parameters));
        check(umfScalablePoolParamsSetKeepAllMemory(parameters, true));
        create(umfScalablePoolOps(), parameters);
        umfScalablePoolParamsDestroy(parameters);
    }

    void create_disjoint(const DisjointSettings &settings) {
        umf_disjoint_pool_params_handle_t parameters = nullptr;
        check(umfDisjointPoolParamsCreate(&parameters));
        check(umfDisjointPoolParamsSetMaxPoolableSize(parameters, settings.largest_pooled_bytes));
        check(umfDisjointPoolParamsSetCapacity(parameters, settings.idle_slabs_per_bucket));
        check(umfDisjointPoolParamsSetMinBucketSize(parameters, settings.least_bucket_bytes));
        check(umfDisjointPoolParamsSetSlabMinSize(parameters, settings.least_slab_bytes));
        create(umfDisjointPoolOps(), parameters);
        umfDisjointPoolParamsDestroy(parameters);
    }

    umf_memory_pool_handle_t pool_ = nullptr;
};

void add_rows() {
    const std::string &name = options().configuration;
    if (name == "cuda" || name == "cuda-ur") {
        add_gpu_rows<UmfPool<OnGpu>>();
    } else if (name == "scalable" || name == "jemalloc" || name == "disjoint") {
        add_host_rows<UmfPool<OnHost>>();
    } else {
        throw replay::BadInput(
            "the configuration must be cuda, cuda-ur, scalable, jemalloc or disjoint");
    }
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
