// CUDA's own functions, and its side of the shared hooks.
#pragma once

#include "providers/gpu/cuda/api.hpp"
#include "src/run/hooks/cuda_like.hpp"

namespace cistern::run::cuda {

using namespace gpu::cuda;

struct Driver : Originals<Vendor::cuda> {
    using Status = gpu::cuda::Status;

    static constexpr Vendor vendor = Vendor::cuda;
    static constexpr size_t alignment_bytes = 512;  // what the driver gives, and textures need

    CISTERN_CUDA_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_CUDA_OLDER_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_RUN_MEMBER(always, cuDevicePrimaryCtxGetState, (Device, unsigned *, int *))
    CISTERN_RUN_MEMBER(nothing, cuCtxGetFlags, (unsigned *))
    CISTERN_RUN_MEMBER(nothing, cuCtxSetFlags, (unsigned))
    CISTERN_RUN_MEMBER(nothing, cuGetProcAddress, (const char *, void **, int, uint64_t))

    Driver();

    // For a green context, the primary one, whose memory it shares.
    [[nodiscard]] void *current() const;

    template <typename Call>
    Status in_context(void *context, Call call) const {
        if (const Status status = cuCtxPushCurrent_v2(as_context(context));
            status != Status::success)
            return status;
        const Status status = call();
        Context left = nullptr;
        (void)cuCtxPopCurrent_v2(&left);
        return status;
    }

    // Only a wait for the primary context covers all of its green ones.
    [[nodiscard]] Status synchronize() const {
        Context own = nullptr;
        void *whole = current();
        (void)cuCtxGetCurrent(&own);
        return own == whole ? cuCtxSynchronize() : in_context(whole, cuCtxSynchronize);
    }
    Status synchronize_stream(Stream stream) const { return cuStreamSynchronize(stream); }
    bool is_capturing(Stream stream) const {
        CaptureStatus status = CaptureStatus::none;
        return cuStreamIsCapturing(stream, &status) == Status::success &&
               status != CaptureStatus::none;
    }
    Status allocate(void *&ptr, size_t size) const {
        Address address = 0;
        const Status status = cuMemAlloc_v2(&address, size);
        ptr = to_pointer(address);
        return status;
    }
    Status free(void *ptr) const { return cuMemFree_v2(to_address(ptr)); }
    Status allocate_pinned(void *&ptr, size_t size) const {
        return cuMemHostAlloc(&ptr, size, host_alloc_portable);
    }
    Status free_pinned(void *ptr) const { return cuMemFreeHost(ptr); }
    Status memory(size_t &free_bytes, size_t &total_bytes) const {
        return cuMemGetInfo_v2(&free_bytes, &total_bytes);
    }

    // Null unless the program has it.
    [[nodiscard]] Context primary_of(Device device) const;
    [[nodiscard]] std::vector<void *> primaries() const;
    [[nodiscard]] Recipe recipe(const Site &site) const;
};

using Shared = CudaLike<Driver>;

inline constinit std::atomic<bool> has_had_primary{false};

// The place of a context's device memory; null if it does not open.
std::shared_ptr<Place> device_place(void *context);

// For the process that has been given a block's handle: the block's size, and Cistern's handle.
std::optional<std::string> describe_export(uintptr_t base, uint64_t id);

}  // namespace cistern::run::cuda
