// As much of the CUDA runtime as PyTorch needs to start, to copy and to capture, on the simulated
// driver. It is preloaded, and stands before the real one. Kernels do nothing.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "test/drivers/control.hpp"

extern "C" cistern::simulated::ControlFunction cistern_simulated_control;

namespace {

std::atomic<bool> is_exiting{false};
thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

// The two sets of codes agree where it matters here.
cudaError_t outcome(CUresult result) {
    const auto error = static_cast<cudaError_t>(result);
    if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
    return error;
}

CUcontext context_of(int device) {
    static std::array<std::pair<std::once_flag, CUcontext>, 2> contexts;
    auto &context = contexts.at(static_cast<size_t>(device));
    std::call_once(context.first, [&] {
        cuInit(0);
        cuDevicePrimaryCtxRetain(&context.second, device);
        (void)std::atexit([] { is_exiting = true; });
    });
    return context.second;
}

template <typename Function, typename... Arguments>
cudaError_t call(Function function, Arguments... arguments) {
    if (is_exiting) return cudaErrorCudartUnloading;
    thread_local int bound_device = -1;
    if (std::exchange(bound_device, current_device) != current_device)
        cuCtxSetCurrent(context_of(current_device));
    return outcome(function(arguments...));
}

CUdeviceptr address_of(const void *ptr) {
    return reinterpret_cast<CUdeviceptr>(ptr);
}

template <typename Value>
cudaError_t give(Value *place, Value value) {
    if (place != nullptr) *place = value;
    return cudaSuccess;
}

CUresult unsupported() {
    return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-*): the names are NVIDIA's.
extern "C" {

// For the tests: how often the driver has been misused. It prints each time.
size_t count_violations() {
    cistern_simulated_control()->run_all();
    const auto violations = cistern_simulated_control()->violations();
    for (const std::string &violation : violations) std::puts(violation.c_str());
    return violations.size();
}

cudaError_t cudaGetLastError() {
    return std::exchange(last_error, cudaSuccess);
}
cudaError_t cudaPeekAtLastError() {
    return last_error;
}
cudaError_t cudaDriverGetVersion(int *version) {
    return give(version, CUDA_VERSION);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult *result) {
    *function = dlsym(RTLD_DEFAULT, symbol);
    if (*function == nullptr) *function = reinterpret_cast<void *>(unsupported);
    return give(result, cudaDriverEntryPointSuccess);
}

// Devices.

cudaError_t cudaGetDeviceCount(int *count) {
    cuInit(0);
    return outcome(cuDeviceGetCount(count));
}
cudaError_t cudaGetDevice(int *device) {
    return give(device, current_device);
}
cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device > 1) return outcome(CUDA_ERROR_INVALID_DEVICE);
    current_device = device;
    return call([] { return CUDA_SUCCESS; });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    *properties = {.name = "Simulated",
                   .warpSize = 32,
                   .maxThreadsPerBlock = 1024,
                   .maxThreadsDim = {1024, 1024, 64},
                   .maxGridSize = {1 << 30, 65535, 65535},
                   .major = 9};
    properties->multiProcessorCount = 16;
    properties->maxThreadsPerMultiProcessor = 2048;
    return outcome(cuDeviceTotalMem(&properties->totalGlobalMem, device));
}
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int) {
    return give(value, 1);
}
cudaError_t cudaDeviceSynchronize() {
    return call(cuCtxSynchronize);
}
cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    return call(cuDeviceCanAccessPeer, can, device, peer);
}
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
    return call(cuCtxEnablePeerAccess, context_of(peer), flags);
}

// Memory.

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    return call(cuMemGetInfo, free, total);
}
cudaError_t cudaMalloc(void **ptr, size_t size) {
    return call(cuMemAlloc, reinterpret_cast<CUdeviceptr *>(ptr), size);
}
cudaError_t cudaFree(void *ptr) {
    return ptr == nullptr ? cudaSetDevice(current_device) : call(cuMemFree, address_of(ptr));
}
cudaError_t cudaHostAlloc(void **ptr, size_t size, unsigned) {
    return call(cuMemHostAlloc, ptr, size, unsigned{CU_MEMHOSTALLOC_PORTABLE});
}
cudaError_t cudaFreeHost(void *ptr) {
    return call(cuMemFreeHost, ptr);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr) {
    *attributes = {};
    std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void *, 2> answers{&attributes->type, &attributes->device};
    return call(cuPointerGetAttributes, 2U, asked.data(), answers.data(), address_of(ptr));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, cudaMemcpyKind,
                            cudaStream_t stream) {
    return call(cuMemcpyAsync, address_of(dst), address_of(src), size, stream);
}
cudaError_t cudaMemcpyPeerAsync(void *dst, int to, const void *src, int from, size_t size,
                                cudaStream_t stream) {
    return call(cuMemcpyPeerAsync, address_of(dst), context_of(to), address_of(src),
                context_of(from), size, stream);
}
cudaError_t cudaMemcpy(void *dst, const void *src, size_t size, cudaMemcpyKind kind) {
    const cudaError_t error = cudaMemcpyAsync(dst, src, size, kind, nullptr);
    return error == cudaSuccess ? cudaStreamSynchronize(nullptr) : error;
}
cudaError_t cudaMemsetAsync(void *ptr, int value, size_t size, cudaStream_t stream) {
    return call(cuMemsetD8Async, address_of(ptr), static_cast<unsigned char>(value), size, stream);
}

// Streams and events.

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    return give(greatest, -1);
}
cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return call(cuStreamCreate, stream, 0U);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int) {
    return call(cuStreamCreate, stream, flags);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return call(cuStreamQuery, stream);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return call(cuStreamSynchronize, stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return call(cuStreamWaitEvent, stream, event, flags);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return call(cuEventCreate, event, unsigned{CU_EVENT_DISABLE_TIMING});
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return call(cuEventDestroy, event);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return call(cuEventRecord, event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
    return cudaEventRecord(event, stream);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
    return call(cuEventQuery, event);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return call(cuEventSynchronize, event);
}

// No event crosses to another process, so the sender waits instead.
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t *handle, cudaEvent_t) {
    *handle = {};
    return cudaDeviceSynchronize();
}
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t *event, cudaIpcEventHandle_t) {
    return cudaEventCreateWithFlags(event, 0);
}
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *ptr) {
    return call(cuIpcGetMemHandle, reinterpret_cast<CUipcMemHandle *>(handle), address_of(ptr));
}
cudaError_t cudaIpcOpenMemHandle(void **ptr, cudaIpcMemHandle_t handle, unsigned flags) {
    return call(cuIpcOpenMemHandle, reinterpret_cast<CUdeviceptr *>(ptr),
                std::bit_cast<CUipcMemHandle>(handle), flags);
}
cudaError_t cudaIpcCloseMemHandle(void *ptr) {
    return call(cuIpcCloseMemHandle, address_of(ptr));
}

// Graphs.

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    return call(cuThreadExchangeStreamCaptureMode, reinterpret_cast<CUstreamCaptureMode *>(mode));
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return call(cuStreamBeginCapture, stream, static_cast<CUstreamCaptureMode>(mode));
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status) {
    return call(cuStreamIsCapturing, stream, reinterpret_cast<CUstreamCaptureStatus *>(status));
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **, const cudaGraphEdgeData **,
                                     size_t *count) {
    give(count, size_t{0});
    cuuint64_t own_id = 0;
    cudaGraph_t own_graph = nullptr;
    return call(cuStreamGetCaptureInfo, stream, reinterpret_cast<CUstreamCaptureStatus *>(status),
                id == nullptr ? &own_id : reinterpret_cast<cuuint64_t *>(id),
                graph == nullptr ? &own_graph : graph, nullptr, nullptr, nullptr);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return call(cuStreamEndCapture, stream, graph);
}
cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t *, size_t *count) {
    return give(count, size_t{1});
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long) {
    return call(cuGraphInstantiateWithFlags, executable, graph, 0ULL);
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return call(cuGraphLaunch, executable, stream);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return call(cuGraphDestroy, graph);
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return call(cuGraphExecDestroy, executable);
}

// Kernels.

unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t) {
    return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, void *) {
    return cudaSuccess;
}
cudaError_t __cudaGetKernel(cudaKernel_t *, const void *) {
    return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t) {
    return cudaSuccess;
}
cudaError_t cudaLaunchKernel(const void *, dim3, dim3, void **, size_t, cudaStream_t) {
    return cudaSuccess;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-*)
