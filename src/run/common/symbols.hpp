// The functions that cistern run stands before, and what its two libraries call in each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// X(vendor, exported name, the CUDA version from which cuGetProcAddress gives it).
// clang-format off
#define CISTERN_RUN_PTSZ(X, name, since) X(cuda, name, since) X(cuda, name##_ptsz, since)
#define CISTERN_RUN_PTDS(X, name, since) X(cuda, name, since) X(cuda, name##_ptds, since)

// Each of these has a hook of its own.
#define CISTERN_RUN_HOOKED(X)                                                                      \
    X(cuda, cuMemAlloc_v2, 3020) X(cuda, cuMemAllocPitch_v2, 3020) X(cuda, cuMemFree_v2, 3020)     \
    X(cuda, cuMemAllocHost_v2, 3020) X(cuda, cuMemHostAlloc, 2020) X(cuda, cuMemFreeHost, 2000)    \
    X(cuda, cuMemGetInfo_v2, 3020) X(cuda, cuDeviceTotalMem_v2, 3020)                              \
    X(cuda, cuMemGetAddressRange_v2, 3020) X(cuda, cuPointerGetAttribute, 4000)                    \
    X(cuda, cuPointerGetAttributes, 7000) X(cuda, cuPointerSetAttribute, 6000)                     \
    X(cuda, cuMemRetainAllocationHandle, 11000) X(cuda, cuMemGetHandleForAddressRange, 11070)      \
    X(cuda, cuIpcGetMemHandle, 4010) X(cuda, cuIpcOpenMemHandle, 4010)                             \
    X(cuda, cuIpcOpenMemHandle_v2, 11000) X(cuda, cuIpcCloseMemHandle, 4010)                       \
    X(cuda, cuCtxEnablePeerAccess, 4000) X(cuda, cuDevicePrimaryCtxRetain, 7000)                   \
    X(cuda, cuDevicePrimaryCtxRelease, 7000) X(cuda, cuDevicePrimaryCtxRelease_v2, 11000)          \
    X(cuda, cuDevicePrimaryCtxReset, 7000) X(cuda, cuDevicePrimaryCtxReset_v2, 11000)              \
    X(cuda, cuCtxDestroy, 2000) X(cuda, cuCtxDestroy_v2, 4000) X(cuda, cuGetProcAddress, 11030)    \
    X(cuda, cuGetProcAddress_v2, 12000) CISTERN_RUN_PTSZ(X, cuMemFreeAsync, 11020)                 \
    CISTERN_RUN_PTSZ(X, cuStreamBeginCapture, 10000)                                               \
    CISTERN_RUN_PTSZ(X, cuStreamBeginCapture_v2, 10010)                                            \
    CISTERN_RUN_PTSZ(X, cuStreamBeginCaptureToGraph, 12030)                                        \
    CISTERN_RUN_PTSZ(X, cuStreamEndCapture, 10000) X(cuda, cuStreamDestroy_v2, 4000)               \
    X(cuda, cuCtxAttach, 2000) X(cuda, cuCtxDetach, 2000) X(cuda, cuCtxFromGreenCtx, 12040)        \
    X(cuda, cuGreenCtxDestroy, 12040) X(hip, hipMalloc, 0) X(hip, hipFree, 0)                      \
    X(hip, hipFreeAsync, 0) X(hip, hipHostMalloc, 0) X(hip, hipHostAlloc, 0)                       \
    X(hip, hipMallocHost, 0) X(hip, hipMemAllocHost, 0) X(hip, hipHostFree, 0)                     \
    X(hip, hipFreeHost, 0) X(hip, hipMemGetInfo, 0) X(hip, hipDeviceTotalMem, 0)                   \
    X(hip, hipMemGetAddressRange, 0) X(hip, hipIpcGetMemHandle, 0)                                 \
    X(hip, hipDeviceEnablePeerAccess, 0) X(hip, hipDeviceReset, 0)                                 \
    X(hip, hipStreamBeginCapture, 0) X(hip, hipStreamBeginCapture_spt, 0)                          \
    X(hip, hipStreamBeginCaptureToGraph, 0) X(hip, hipStreamEndCapture, 0)                         \
    X(hip, hipStreamEndCapture_spt, 0) X(hip, hipStreamDestroy, 0)                                 \
    X(level_zero, zeMemAllocDevice, 0) X(level_zero, zeMemAllocHost, 0)                            \
    X(level_zero, zeMemFree, 0) X(level_zero, zeMemFreeExt, 0)                                     \
    X(level_zero, zeMemGetAddressRange, 0) X(level_zero, zeMemGetIpcHandle, 0)                     \
    X(level_zero, zeCommandListCreateImmediate, 0) X(level_zero, zeCommandListDestroy, 0)          \
    X(level_zero, zeCommandQueueCreate, 0) X(level_zero, zeCommandQueueDestroy, 0)                 \
    X(level_zero, zeContextDestroy, 0) X(umf, umfDisjointPoolParamsSetName, 0)                     \
    X(umf, umfPoolCreate, 0)

// These use device memory, or take some that no pool gives. They wait while it is suspended, and
// if there is no room, the pools are trimmed for them.
#define CISTERN_RUN_PASSED_ON(X)                                                                   \
    X(cuda, cuMemAllocManaged, 6000) X(cuda, cuMemCreate, 10020) X(cuda, cuArrayCreate_v2, 3020)   \
    X(cuda, cuArray3DCreate_v2, 3020) X(cuda, cuMipmappedArrayCreate, 5000)                        \
    X(cuda, cuModuleLoad, 2000) X(cuda, cuModuleLoadData, 2000) X(cuda, cuModuleLoadDataEx, 2010)  \
    X(cuda, cuModuleLoadFatBinary, 2000) X(cuda, cuCtxCreate_v2, 3020)                             \
    X(cuda, cuCtxCreate_v3, 11040) X(cuda, cuCtxCreate_v4, 12050)                                  \
    X(cuda, cuGraphInstantiate, 10000) X(cuda, cuGraphInstantiate_v2, 11000)                       \
    X(cuda, cuGraphInstantiateWithFlags, 11040)                                                    \
    CISTERN_RUN_PTSZ(X, cuGraphInstantiateWithParams, 12000)                                       \
    CISTERN_RUN_PTSZ(X, cuMemAllocAsync, 11020)                                                    \
    CISTERN_RUN_PTSZ(X, cuMemAllocFromPoolAsync, 11020) X(cuda, cuLibraryLoadData, 12000)          \
    X(cuda, cuLibraryLoadFromFile, 12000) X(cuda, cuLibraryGetModule, 12000)                       \
    X(cuda, cuKernelGetFunction, 12000) X(cuda, cuModuleGetFunction, 2000)                         \
    X(cuda, cuFuncLoad, 12040) X(cuda, cuCtxSetLimit, 3010) X(cuda, cuStreamCreate, 2000)          \
    X(cuda, cuStreamCreateWithPriority, 5050) CISTERN_RUN_PTSZ(X, cuLaunchKernel, 4000)            \
    CISTERN_RUN_PTSZ(X, cuLaunchKernelEx, 11060)                                                   \
    CISTERN_RUN_PTSZ(X, cuLaunchCooperativeKernel, 9000)                                           \
    CISTERN_RUN_PTSZ(X, cuGraphLaunch, 10000) CISTERN_RUN_PTSZ(X, cuGraphUpload, 11010)            \
    CISTERN_RUN_PTSZ(X, cuMemcpyAsync, 4000) CISTERN_RUN_PTSZ(X, cuMemcpyPeerAsync, 4000)          \
    CISTERN_RUN_PTSZ(X, cuMemcpy3DPeerAsync, 4000)                                                 \
    CISTERN_RUN_PTSZ(X, cuMemBatchDecompressAsync, 12060)                                          \
    CISTERN_RUN_PTSZ(X, cuMemcpyHtoDAsync_v2, 3020)                                                \
    CISTERN_RUN_PTSZ(X, cuMemcpyDtoHAsync_v2, 3020)                                                \
    CISTERN_RUN_PTSZ(X, cuMemcpyDtoDAsync_v2, 3020) CISTERN_RUN_PTSZ(X, cuMemcpy2DAsync_v2, 3020)  \
    CISTERN_RUN_PTSZ(X, cuMemcpy3DAsync_v2, 3020) CISTERN_RUN_PTSZ(X, cuMemcpyBatchAsync, 12080)   \
    CISTERN_RUN_PTSZ(X, cuMemcpyBatchAsync_v2, 13000)                                              \
    CISTERN_RUN_PTSZ(X, cuMemcpy3DBatchAsync, 12080)                                               \
    CISTERN_RUN_PTSZ(X, cuMemcpy3DBatchAsync_v2, 13000)                                            \
    CISTERN_RUN_PTSZ(X, cuMemsetD8Async, 3020) CISTERN_RUN_PTSZ(X, cuMemsetD16Async, 3020)         \
    CISTERN_RUN_PTSZ(X, cuMemsetD32Async, 3020) CISTERN_RUN_PTSZ(X, cuMemsetD2D8Async, 3020)       \
    CISTERN_RUN_PTSZ(X, cuMemsetD2D16Async, 3020) CISTERN_RUN_PTSZ(X, cuMemsetD2D32Async, 3020)    \
    CISTERN_RUN_PTSZ(X, cuStreamBatchMemOp, 8000)                                                  \
    CISTERN_RUN_PTSZ(X, cuStreamBatchMemOp_v2, 11070)                                              \
    CISTERN_RUN_PTSZ(X, cuStreamWaitValue32, 8000)                                                 \
    CISTERN_RUN_PTSZ(X, cuStreamWaitValue32_v2, 11070)                                             \
    CISTERN_RUN_PTSZ(X, cuStreamWaitValue64, 9000)                                                 \
    CISTERN_RUN_PTSZ(X, cuStreamWaitValue64_v2, 11070)                                             \
    CISTERN_RUN_PTSZ(X, cuStreamWriteValue32, 8000)                                                \
    CISTERN_RUN_PTSZ(X, cuStreamWriteValue32_v2, 11070)                                            \
    CISTERN_RUN_PTSZ(X, cuStreamWriteValue64, 9000)                                                \
    CISTERN_RUN_PTSZ(X, cuStreamWriteValue64_v2, 11070) CISTERN_RUN_PTDS(X, cuMemcpy, 4000)        \
    CISTERN_RUN_PTDS(X, cuMemcpyPeer, 4000) CISTERN_RUN_PTDS(X, cuMemcpy3DPeer, 4000)              \
    CISTERN_RUN_PTDS(X, cuMemcpyHtoD_v2, 3020) CISTERN_RUN_PTDS(X, cuMemcpyDtoH_v2, 3020)          \
    CISTERN_RUN_PTDS(X, cuMemcpyDtoD_v2, 3020) CISTERN_RUN_PTDS(X, cuMemcpyDtoA_v2, 3020)          \
    CISTERN_RUN_PTDS(X, cuMemcpyAtoD_v2, 3020) CISTERN_RUN_PTDS(X, cuMemcpy2D_v2, 3020)            \
    CISTERN_RUN_PTDS(X, cuMemcpy2DUnaligned_v2, 3020) CISTERN_RUN_PTDS(X, cuMemcpy3D_v2, 3020)     \
    CISTERN_RUN_PTDS(X, cuMemsetD8_v2, 3020) CISTERN_RUN_PTDS(X, cuMemsetD16_v2, 3020)             \
    CISTERN_RUN_PTDS(X, cuMemsetD32_v2, 3020) CISTERN_RUN_PTDS(X, cuMemsetD2D8_v2, 3020)           \
    CISTERN_RUN_PTDS(X, cuMemsetD2D16_v2, 3020) CISTERN_RUN_PTDS(X, cuMemsetD2D32_v2, 3020)        \
    X(cuda, cuLaunch, 2000) X(cuda, cuLaunchGrid, 2000) X(cuda, cuLaunchGridAsync, 2000)           \
    X(cuda, cuLaunchCooperativeKernelMultiDevice, 9000) X(cuda, cuGraphAddMemcpyNode, 10000)       \
    X(cuda, cuGraphAddMemsetNode, 10000) X(cuda, cuGraphAddBatchMemOpNode, 11070)                  \
    X(cuda, cuGraphAddNode, 12020) X(cuda, cuGraphAddNode_v2, 12030)                               \
    X(cuda, cuGraphMemcpyNodeSetParams, 10000) X(cuda, cuGraphMemsetNodeSetParams, 10000)          \
    X(cuda, cuGraphBatchMemOpNodeSetParams, 11070) X(cuda, cuGraphNodeSetParams, 12020)            \
    X(cuda, cuGraphExecMemcpyNodeSetParams, 10020) X(cuda, cuGraphExecMemsetNodeSetParams, 10020)  \
    X(cuda, cuGraphExecBatchMemOpNodeSetParams, 11070) X(cuda, cuGraphExecNodeSetParams, 12020)    \
    X(cuda, cuGraphExecUpdate, 10020) X(cuda, cuGraphExecUpdate_v2, 12000)                         \
    X(cuda, cuTensorMapEncodeTiled, 12000) X(cuda, cuTensorMapEncodeIm2col, 12000)                 \
    X(cuda, cuTensorMapEncodeIm2colWide, 12080) X(cuda, cuTensorMapReplaceAddress, 12000)          \
    X(cuda, cuTexObjectCreate, 5000) X(cuda, cuTexRefSetAddress_v2, 3020)                          \
    X(cuda, cuTexRefSetAddress2D_v2, 3020) X(cuda, cuTexRefSetAddress2D_v3, 4010)                  \
    X(hip, hipMallocManaged, 0) X(hip, hipMallocPitch, 0) X(hip, hipMemAllocPitch, 0)              \
    X(hip, hipExtMallocWithFlags, 0) X(hip, hipMallocAsync, 0) X(hip, hipMallocFromPoolAsync, 0)   \
    X(hip, hipMemCreate, 0) X(hip, hipMallocArray, 0) X(hip, hipArrayCreate, 0)                    \
    X(hip, hipArray3DCreate, 0) X(hip, hipMalloc3D, 0) X(hip, hipMalloc3DArray, 0)                 \
    X(hip, hipMallocMipmappedArray, 0) X(hip, hipModuleLoad, 0) X(hip, hipModuleLoadData, 0)       \
    X(hip, hipModuleLoadDataEx, 0) X(hip, hipGraphInstantiate, 0)                                  \
    X(hip, hipGraphInstantiateWithFlags, 0) X(hip, hipLaunchKernel, 0)                             \
    X(hip, hipModuleLaunchKernel, 0) X(hip, hipStreamCreate, 0)                                    \
    X(hip, hipStreamCreateWithFlags, 0) X(hip, hipStreamCreateWithPriority, 0)                     \
    X(level_zero, zeMemAllocShared, 0) X(level_zero, zeImageCreate, 0)                             \
    X(level_zero, zePhysicalMemCreate, 0)

// Only dlsym gives these hooks, since the library itself must go on calling its own.
#define CISTERN_RUN_UNEXPORTED(X)                                                                  \
    X(level_zero, zeGetCommandListProcAddrTable, 0)                                                \
    X(level_zero, zeGetCommandQueueProcAddrTable, 0)                                               \
    X(level_zero, zeGetMemProcAddrTable, 0) X(level_zero, zeGetContextProcAddrTable, 0)

#define CISTERN_RUN_EXPORTED(X) CISTERN_RUN_PASSED_ON(X) CISTERN_RUN_HOOKED(X)
#define CISTERN_RUN_SYMBOLS(X) CISTERN_RUN_EXPORTED(X) CISTERN_RUN_UNEXPORTED(X)
// clang-format on

namespace cistern::run {

enum class Vendor { cuda, hip, level_zero, umf };

#define CISTERN_RUN_ENUMERATOR(vendor, name, since) name,
enum class Symbol : size_t { CISTERN_RUN_SYMBOLS(CISTERN_RUN_ENUMERATOR) count };
#undef CISTERN_RUN_ENUMERATOR

inline constexpr auto symbol_count = static_cast<size_t>(Symbol::count);

struct SymbolFacts {
    Vendor vendor;
    const char *name;
    int since;
};

#define CISTERN_RUN_FACTS(vendor, name, since) {Vendor::vendor, #name, since},
inline constexpr SymbolFacts symbol_facts[]{CISTERN_RUN_SYMBOLS(CISTERN_RUN_FACTS)};
#undef CISTERN_RUN_FACTS

// None of the functions takes a floating-point value. So on x86-64 and 64-bit Arm, any call can
// be passed on as this many words, of which the callee reads its own. The most are those of a
// function that takes an IPC handle by value: six registers, and 64 bytes of stack.
using Word = uintptr_t;
using Words = std::array<Word, 14>;

inline Word call_with(void *function, const Words &w) {
    using Any = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
                         Word, Word);
    return reinterpret_cast<Any>(function)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8],
                                           w[9], w[10], w[11], w[12], w[13]);
}

#pragma GCC visibility push(default)
extern "C" {
// The preloaded library's. The first is the vendor's own function, or null.
void *cistern_run_find(Vendor vendor, const char *name);
void *cistern_run_hook(Symbol symbol);
// What a hook stands before; any other address is given back.
void *cistern_run_original(void *address);

// The other library's.
Word cistern_run_dispatch(Symbol symbol, void *original, const Words &words);
}
#pragma GCC visibility pop

}  // namespace cistern::run
