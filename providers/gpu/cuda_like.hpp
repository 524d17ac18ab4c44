// The part of CUDA's driver ABI that HIP has copied, value for value. Each vendor's test holds it
// against that vendor's real header.
#pragma once

#include <array>
#include <cstdint>

namespace cistern::gpu::cuda_like {

using Stream = struct OpaqueStream *;
using Event = struct OpaqueEvent *;
using Graph = struct OpaqueGraph *;
using GraphNode = struct OpaqueGraphNode *;
using UserObject = struct OpaqueUserObject *;
using HostFunction = void (*)(void *);

enum class CaptureMode : unsigned { global = 0, thread_local_only = 1, relaxed = 2 };
enum class CaptureStatus : unsigned { none = 0, active = 1, invalidated = 2 };
enum class Granularity : unsigned { minimum = 0 };
enum class RangeHandleType : unsigned { dma_buf = 1 };

inline constexpr uintptr_t legacy_stream = 1;
inline constexpr uintptr_t per_thread_stream = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_disable_timing = 2;
inline constexpr unsigned host_alloc_portable = 1;
inline constexpr unsigned user_object_no_destructor_sync = 1;
inline constexpr unsigned attach_global = 1;
inline constexpr unsigned host_register_portable = 1;
inline constexpr unsigned location_device = 1;
inline constexpr int device_cpu = -1;
inline constexpr unsigned allocation_pinned = 1;
inline constexpr unsigned access_read_write = 3;

struct DeviceUuid {
    std::array<unsigned char, 16> bytes;
};

struct IpcHandle {
    std::array<unsigned char, 64> bytes;
};

struct Location {
    unsigned type;
    int id;
};

struct Access {
    Location location;
    unsigned flags;
};

inline Event as_event(void *handle) noexcept {
    return static_cast<Event>(handle);
}

}  // namespace cistern::gpu::cuda_like
