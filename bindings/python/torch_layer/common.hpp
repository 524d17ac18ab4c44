#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <cistern/cistern.hpp>
#include <mutex>

namespace cistern::torch {

using namespace c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::MempoolId_t;
using c10::CachingDeviceAllocator::SegmentInfo;
using c10::CachingDeviceAllocator::TraceEntry;
using Context = std::shared_ptr<c10::GatheredContext>;

template <typename Value>
class PerDevice : public std::array<Value, C10_COMPILE_TIME_MAX_GPUS> {
public:
    Value &operator[](DeviceIndex device) {
        if (device < 0 || device >= C10_COMPILE_TIME_MAX_GPUS) refuse(device);
        return this->data()[device];
    }

private:
    [[gnu::noinline]] static void refuse(DeviceIndex device) {
        TORCH_CHECK(false, "Invalid device argument ", +device);
    }
};

inline void check(cistern_status status) {
    TORCH_CHECK_WITH(OutOfMemoryError, status != CISTERN_OUT_OF_MEMORY, cistern_last_error());
    TORCH_CHECK(status == CISTERN_OK, "Cistern: ", cistern_last_error());
}

// It takes over the reference that the call gives.
template <typename Open>
Pool opened_by(Open open) {
    cistern_pool *opened = nullptr;
    check(open(&opened));
    const std::shared_ptr<cistern_pool> first{opened, cistern_pool_close};
    return Pool{opened};
}

// A tensor may be freed after PyTorch's thread-local streams have been destroyed. Only a thread
// that has allocated or freed before can tell.
class CurrentStream {
public:
    static cudaStream_t get(DeviceIndex device) {
        cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device);
        // It is made after those, and so is destroyed before them.
        static thread_local const CurrentStream witness;
        return stream;
    }

    // Or the other one, if no work can be pending on it.
    static cudaStream_t running_or(DeviceIndex device, cudaStream_t other) {
        cudaStream_t stream = is_gone_ ? other : get(device);
        if (stream == other || stream == nullptr) return stream;
        cudaStreamCaptureStatus capture = cudaStreamCaptureStatusActive;
        if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess) (void)cudaGetLastError();
        return capture == cudaStreamCaptureStatusNone ? stream : other;
    }

private:
    ~CurrentStream() { is_gone_ = true; }

    static inline constinit thread_local bool is_gone_ = false;
};

inline bool is_small(size_t size) {
    return size <= size_t{1} << 20;
}

// To a pool, the null handle is the default stream of its own device. That of another is recorded
// by way of a stream that always comes after it.
inline void record_stream(void *block, DeviceIndex owner, c10::cuda::CUDAStream stream) {
    static PerDevice<std::pair<std::once_flag, cudaStream_t>> followers;
    cudaStream_t handle = stream.stream();
    if (handle == nullptr && stream.device_index() != owner) {
        auto &follower = followers[stream.device_index()];
        std::call_once(follower.first, [&] {
            const c10::cuda::CUDAGuard guard{stream.device_index()};
            C10_CUDA_CHECK(cudaStreamCreate(&follower.second));
        });
        handle = follower.second;
    }
    check(cistern_record_stream(block, handle));
}

}  // namespace cistern::torch
