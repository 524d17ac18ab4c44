// The CUDA provider: the shared layer's calls, translated to the driver API.
#include <cistern/cuda.h>

#include <atomic>
#include <cstring>
#include <new>

#include "providers/gpu/cuda/functions.hpp"
#include "providers/gpu/cuda/neighbours.hpp"
#include "providers/gpu/ops.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::cuda {
namespace {

Location location_of(int device) noexcept {
    return device == CISTERN_DEVICE_HOST ? Location{location_host, 0}
                                         : Location{location_device, device};
}

class CudaDriver final : public Driver, Functions {
public:
    Table table() noexcept override { return entries; }

    const char *explain(int code) noexcept override {
        const char *text = nullptr;
        return cuGetErrorString(static_cast<Status>(code), &text) ? text : nullptr;
    }

    cistern_status configure(const cistern_provider_args &args) noexcept override {
        services_ = args.services;
        return CISTERN_OK;
    }

    Result initialize() noexcept override { return cuInit(0); }
    Result count_devices(int &count) noexcept override { return cuDeviceGetCount(&count); }
    // A device's handle is its ordinal.
    Result current_device(int &device) noexcept override { return cuCtxGetDevice(&device); }

    Result select_device(int device, DeviceFacts &facts) noexcept override {
        const auto name_bytes = static_cast<int>(facts.name.size() - 1);
        bool rdma = false;
        bool registers = false;
        const auto ask = [this](DeviceAttribute attribute, int &value) {
            return cuDeviceGetAttribute(&value, attribute, device_);
        };
        CISTERN_GPU_TRY(cuDeviceGet(&device_, device));
        CISTERN_GPU_TRY(cuDeviceGetName(facts.name.data(), name_bytes, device_));
        CISTERN_GPU_TRY(cuDeviceTotalMem_v2(&facts.total_bytes, device_));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::managed_memory, facts.managed_memory));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::virtual_memory, facts.virtual_memory));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::integrated, facts.integrated));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::concurrent_managed_access,
                                 facts.concurrent_managed_access));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::page_descriptors, facts.shares_pages));
        CISTERN_GPU_TRY(facts.ask_pci_address<DeviceAttribute>(ask));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::dma_buf, facts.dma_buf));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::registration, registers));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::rdma_pages, rdma));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::ordered_frees, has_ordered_frees_));
        // A library that stands in for cuMemFree alone must see every free.
        const auto library_of = [](const Entry &entry) {
            return system::library_base_at(reinterpret_cast<const void *>(entry.address));
        };
        has_ordered_frees_ = has_ordered_frees_ && cuMemFreeAsync.is_present() &&
                             first_missing(entries, Need::streams) == nullptr &&
                             library_of(cuMemFreeAsync) == library_of(cuMemFree_v2);
        facts.frees_device_memory_gently = has_ordered_frees_ && !may_watch_frees(*services_);
        facts.unpinning_waits = registers && cuLaunchHostFunc.is_present() &&
                                first_missing(entries, Need::registration) == nullptr;
        facts.shares_pages = has_page_descriptors_ = facts.shares_pages && facts.virtual_memory;
        facts.managed_migrates = facts.concurrent_managed_access && !facts.integrated;
        facts.aliases_pages = facts.virtual_memory;
        rdma_pages_ = rdma;
        return {};
    }

    Result page_granularity(size_t &bytes) noexcept override {
        const PageProperties properties = page_properties(false);
        return fetch<size_t>(bytes, cuMemGetAllocationGranularity, &properties,
                             Granularity::minimum);
    }

    Result can_reach(int accessor, int owner, bool &reaches) noexcept override {
        return fetch<int>(reaches, cuDeviceCanAccessPeer, accessor, owner);
    }
    Result device_uuid(int device, Uuid &uuid) noexcept override {
        DeviceUuid found{};
        const Result result = cuDeviceGetUuid_v2(&found, device);
        uuid = found.bytes;
        return result;
    }

    [[nodiscard]] const char *why_plain(const cistern_services &services,
                                        bool may_leave_device) const noexcept override {
        return who_needs_plain_memory(services, may_leave_device);
    }
    [[nodiscard]] const char *why_pages_must_stay() const noexcept override {
        return who_may_hold_pages();
    }

    // Managed memory has the device type too, so the type alone does not tell.
    Result classify(const void *ptr, cistern_memory_kind &kind, int &device) noexcept override {
        MemoryType type = MemoryType::none;
        unsigned managed = 0;
        int ordinal = -1;
        std::array attributes{PointerAttribute::memory_type, PointerAttribute::is_managed,
                              PointerAttribute::device_ordinal};
        std::array<void *, attributes.size()> values{&type, &managed, &ordinal};
        CISTERN_GPU_TRY(cuPointerGetAttributes(values.size(), attributes.data(), values.data(),
                                               to_address(ptr)));
        if (type == MemoryType::host) kind = CISTERN_MEMORY_PINNED;
        if (type == MemoryType::device) kind = CISTERN_MEMORY_DEVICE;
        if (managed != 0) kind = CISTERN_MEMORY_MANAGED;
        device = type == MemoryType::device || managed != 0 ? ordinal : -1;
        return {};
    }

    Result retain_context(void *&context) noexcept override {
        return fetch<Context>(context, cuDevicePrimaryCtxRetain, device_);
    }
    Result release_context() noexcept override { return cuDevicePrimaryCtxRelease_v2(device_); }
    // A primary context keeps its handle through a reset.
    Result context_id(void *context, uint64_t &id) noexcept override {
        if (!cuCtxGetId.is_present()) return {};
        const Result result = fetch<unsigned long long>(
            id, [&](auto *out) { return cuCtxGetId(as_context(context), out); });
        return result.outcome == Outcome::no_context ? Result{Outcome::reset} : result;
    }
    Result current_context(void *&context) noexcept override {
        return fetch<Context>(context, cuCtxGetCurrent);
    }
    Result enter_context(void *context) noexcept override {
        return cuCtxPushCurrent_v2(as_context(context));
    }
    Result leave_context(void * /*previous*/) noexcept override {
        Context left = nullptr;
        return cuCtxPopCurrent_v2(&left);
    }
    Result exchange_capture_mode(unsigned &mode) noexcept override {
        auto exchanged = static_cast<CaptureMode>(mode);
        const Result result = cuThreadExchangeStreamCaptureMode(&exchanged);
        if (result) mode = static_cast<unsigned>(exchanged);
        return result;
    }

    Result free_bytes(size_t &bytes) noexcept override {
        size_t total_bytes = 0;
        return cuMemGetInfo_v2(&bytes, &total_bytes);
    }
    Result alloc(cistern_memory_kind kind, size_t size, void *&ptr) noexcept override {
        if (kind == CISTERN_MEMORY_PINNED) return cuMemHostAlloc(&ptr, size, host_alloc_portable);
        return fetch<Address>(ptr, [&](Address *out) {
            return kind == CISTERN_MEMORY_MANAGED ? cuMemAllocManaged(out, size, attach_global)
                                                  : cuMemAlloc_v2(out, size);
        });
    }
    Result free(cistern_memory_kind kind, void *ptr) noexcept override {
        if (kind == CISTERN_MEMORY_PINNED) return cuMemFreeHost(ptr);
        const bool may_skip_wait =
            kind == CISTERN_MEMORY_DEVICE && has_ordered_frees_ && !may_watch_frees(*services_);
        return may_skip_wait && free_without_waiting(ptr) ? Result{}
                                                          : cuMemFree_v2(to_address(ptr));
    }

    Result reserve(void *hint, size_t size, void *&base) noexcept override {
        return fetch<Address>(base, cuMemAddressReserve, size, 0U, to_address(hint), 0U);
    }
    Result unreserve(void *base, size_t size) noexcept override {
        return cuMemAddressFree(to_address(base), size);
    }

    // Some systems offer RDMA-capable pages and then refuse them. Plain ones serve from then on.
    Result create_page(size_t size, cistern_page &page) noexcept override {
        const auto create = [&](bool rdma) {
            const PageProperties properties = page_properties(rdma);
            return fetch<PageHandle>(page, cuMemCreate, size, &properties, 0U);
        };
        if (!rdma_pages_) return create(false);
        const Result first = create(true);
        if (first.outcome != Outcome::invalid && first.outcome != Outcome::unsupported)
            return first;
        const Result second = create(false);
        if (second) rdma_pages_ = false;
        return second;
    }

    Result release_page(cistern_page page) noexcept override { return cuMemRelease(page); }
    Result map(void *address, cistern_page page, size_t size) noexcept override {
        return cuMemMap(to_address(address), size, 0, page, 0);
    }
    Result grant_access(void *address, size_t size, int device) noexcept override {
        const Access access{location_of(device), access_read_write};
        return cuMemSetAccess(to_address(address), size, &access, 1);
    }
    Result unmap(void *address, size_t size) noexcept override {
        return cuMemUnmap(to_address(address), size);
    }

    // The peer's kernels run in its primary context, which must outlast the access.
    Result enable_peer(int peer, void *own_context) noexcept override {
        Context context = nullptr;
        CISTERN_GPU_TRY(cuDevicePrimaryCtxRetain(&context, peer));
        const Result result = cuCtxPushCurrent_v2(context).then([&] {
            const Result enabled = cuCtxEnablePeerAccess(as_context(own_context), 0);
            if (!leave_context(nullptr)) (void)leave_context(nullptr);
            return enabled.ignoring(Outcome::already_done);
        });
        if (!result) (void)release_peer(peer);
        return result;
    }
    Result release_peer(int peer) noexcept override { return cuDevicePrimaryCtxRelease_v2(peer); }

    void make_shareable() noexcept override { exports_pages_ = has_page_descriptors_; }
    Result find_allocation(void *ptr, void *&base, size_t &size) noexcept override {
        return fetch<Address>(base, cuMemGetAddressRange_v2, &size, to_address(ptr));
    }
    Result export_allocation(void *base, cistern_ticket &ticket) noexcept override {
        IpcHandle handle{};
        const Result result = cuIpcGetMemHandle(&handle, to_address(base));
        std::memcpy(ticket.bytes, &handle, sizeof handle);
        return result;
    }
    Result open_allocation(const cistern_ticket &ticket, void *&base) noexcept override {
        IpcHandle handle{};
        std::memcpy(&handle, ticket.bytes, sizeof handle);
        return fetch<Address>(base, cuIpcOpenMemHandle_v2, handle, ipc_lazy_peer_access);
    }
    Result close_allocation(void *base) noexcept override {
        return cuIpcCloseMemHandle(to_address(base));
    }
    Result export_page(cistern_page page, int &descriptor) noexcept override {
        if (!is_anchored_.exchange(true)) {
            set_anchor();
            is_anchored_ = anchor_ >= 0;
        }
        return descriptor_of(page, descriptor);
    }
    Result close() noexcept override {
        if (anchor_ >= 0) system::close_descriptor(anchor_.exchange(-1));
        return {};
    }
    Result import_page(int descriptor, cistern_page &page) noexcept override {
        void *number = reinterpret_cast<void *>(static_cast<uintptr_t>(descriptor));
        return fetch<PageHandle>(page, cuMemImportFromShareableHandle, number,
                                 PageHandleType::descriptor);
    }
    Result export_dma_buf(void *ptr, size_t size, cistern_ticket &ticket) noexcept override {
        return cuMemGetHandleForAddressRange(&ticket.descriptor, to_address(ptr), size,
                                             RangeHandleType::dma_buf, 0);
    }

    Result prefetch(const void *ptr, size_t size, int device, void *stream) noexcept override {
        static_assert(device_cpu == CISTERN_DEVICE_HOST);
        if (!cuMemPrefetchAsync_v2.is_present())
            return cuMemPrefetchAsync(to_address(ptr), size, device, as_stream(stream));
        return cuMemPrefetchAsync_v2(to_address(ptr), size, location_of(device), 0,
                                     as_stream(stream));
    }
    Result advise(const void *ptr, size_t size, cistern_advice advice,
                  int device) noexcept override {
        const auto same = static_cast<Advice>(advice);
        if (!cuMemAdvise_v2.is_present()) return cuMemAdvise(to_address(ptr), size, same, device);
        return cuMemAdvise_v2(to_address(ptr), size, same, location_of(device));
    }
    Result pin(void *ptr, size_t size) noexcept override {
        return cuMemHostRegister_v2(ptr, size, host_register_portable);
    }
    Result unpin(void *ptr) noexcept override { return cuMemHostUnregister(ptr); }

    Result create_stream(void *&stream) noexcept override {
        return fetch<Stream>(stream, cuStreamCreate, stream_non_blocking);
    }
    Result destroy_stream(void *stream) noexcept override {
        return cuStreamDestroy_v2(as_stream(stream));
    }
    Result stream_context(void *stream, void *&context) noexcept override {
        return fetch<Context>(context,
                              [&](Context *out) { return cuStreamGetCtx(as_stream(stream), out); });
    }
    Result check_capture(void *stream) noexcept override {
        CaptureStatus status = CaptureStatus::none;
        const Result result = cuStreamIsCapturing(as_stream(stream), &status);
        return result && status != CaptureStatus::none ? Result{Outcome::capturing} : result;
    }
    Result describe_capture(void *stream, uint64_t &id, void *&graph) noexcept override {
        CaptureStatus status = CaptureStatus::none;
        const Result result = fetch<Graph>(graph, [&](Graph *out) {
            return cuStreamGetCaptureInfo_v3.is_present()
                       ? cuStreamGetCaptureInfo_v3(as_stream(stream), &status, &id, out, nullptr,
                                                   nullptr, nullptr)
                       : cuStreamGetCaptureInfo_v2(as_stream(stream), &status, &id, out, nullptr,
                                                   nullptr);
        });
        if (status != CaptureStatus::active) id = 0;
        return result;
    }
    Result create_user_object(void (*gone)(void *), void *data, void *&object) noexcept override {
        if (!cuUserObjectRelease.is_present() || !cuGraphRetainUserObject.is_present())
            return no_user_objects;
        return fetch<UserObject>(object, cuUserObjectCreate, data, gone, 1U,
                                 user_object_no_destructor_sync);
    }
    Result share_user_object(void *object, void *graph) noexcept override {
        return cuGraphRetainUserObject(static_cast<Graph>(graph), static_cast<UserObject>(object),
                                       1, 0);
    }
    Result release_user_object(void *object) noexcept override {
        return cuUserObjectRelease(static_cast<UserObject>(object), 1);
    }
    Result stream_id(void *stream, uint64_t &id) noexcept override {
        return fetch<unsigned long long>(
            id, [&](auto *out) { return cuStreamGetId(as_stream(stream), out); });
    }
    Result query_stream(void *stream) noexcept override { return cuStreamQuery(as_stream(stream)); }
    Result synchronize_stream(void *stream) noexcept override {
        return cuStreamSynchronize(as_stream(stream));
    }
    Result synchronize_context() noexcept override { return cuCtxSynchronize(); }
    Result queue_host_call(void *stream, void (*call)(void *), void *data) noexcept override {
        return cuLaunchHostFunc(as_stream(stream), call, data);
    }

    Result create_event(void * /*stream*/, void *&event) noexcept override {
        return fetch<Event>(event, cuEventCreate, event_disable_timing);
    }
    Result destroy_event(void *event) noexcept override {
        return cuEventDestroy_v2(as_event(event));
    }
    Result record_event(void *event, void *stream) noexcept override {
        return cuEventRecord(as_event(event), as_stream(stream));
    }
    Result query_event(void *event) noexcept override { return cuEventQuery(as_event(event)); }
    Result synchronize_event(void *event) noexcept override {
        return cuEventSynchronize(as_event(event));
    }
    Result wait_event(void *stream, void *event) noexcept override {
        return cuStreamWaitEvent(as_stream(stream), as_event(event), 0);
    }

    Result copy(void *dst, const void *src, size_t size, void *stream) noexcept override {
        return cuMemcpyAsync(to_address(dst), to_address(src), size, as_stream(stream));
    }
    // Without peer access, only this call can copy pages that are mapped for one device.
    Result copy_peer(void *dst, Site to, const void *src, Site from, size_t size,
                     void *stream) noexcept override {
        return cuMemcpyPeerAsync(to_address(dst), as_context(to.context), to_address(src),
                                 as_context(from.context), size, as_stream(stream));
    }
    Result fill(void *dst, uint32_t value, size_t value_bytes, size_t count,
                void *stream) noexcept override {
        const Address address = to_address(dst);
        if (value_bytes == 4) return cuMemsetD32Async(address, value, count, as_stream(stream));
        if (value_bytes == 2) {
            return cuMemsetD16Async(address, static_cast<uint16_t>(value), count,
                                    as_stream(stream));
        }
        return cuMemsetD8Async(address, static_cast<uint8_t>(value), count, as_stream(stream));
    }

private:
    Result descriptor_of(cistern_page page, int &descriptor) noexcept {
        return fetch<int>(descriptor, cuMemExportToShareableHandle, page,
                          PageHandleType::descriptor, 0U);
    }

    // The driver takes over a millisecond to open and close a device's only exported descriptor,
    // and a twentieth of that for any further one. So one stays open, of a page that serves nothing
    // else.
    void set_anchor() noexcept {
        size_t size = 0;
        cistern_page page = 0;
        if (!page_granularity(size) || !create_page(size, page)) return;
        if (int descriptor = -1; descriptor_of(page, descriptor)) {
            anchor_ = system::duplicate_descriptor(descriptor, 0);
            system::close_descriptor(descriptor);
        }
        (void)release_page(page);
    }

    // cuMemFree waits for the whole device, and holds up every other thread's calls meanwhile. This
    // waits for an empty stream. False if the memory is still allocated.
    bool free_without_waiting(void *ptr) noexcept {
        void *stream = nullptr;
        if (!create_stream(stream)) return false;
        const bool is_freed = static_cast<bool>(cuMemFreeAsync(to_address(ptr), as_stream(stream)));
        if (is_freed) (void)synchronize_stream(stream);
        (void)destroy_stream(stream);
        return is_freed;
    }

    [[nodiscard]] PageProperties page_properties(bool rdma) const noexcept {
        PageProperties properties{};
        properties.type = allocation_pinned;
        properties.handle_types =
            exports_pages_ ? static_cast<unsigned>(PageHandleType::descriptor) : 0;
        properties.location = location_of(device_);
        properties.rdma_capable = rdma ? 1 : 0;
        return properties;
    }

    Device device_ = 0;
    std::atomic<int> anchor_{-1};
    std::atomic<bool> is_anchored_{false};  // or a thread is at it
    std::atomic<bool> rdma_pages_{false};
    const cistern_services *services_ = nullptr;
    bool has_ordered_frees_ = false;
    bool has_page_descriptors_ = false;
    bool exports_pages_ = false;
};

constexpr std::array sonames{system::is_windows ? "nvcuda.dll" : "libcuda.so.1"};

constexpr Vendor vendor{
    .title = "CUDA",
    .sonames = sonames,
    .remedy = "install NVIDIA's driver",
    .visibility_variable = "CUDA_VISIBLE_DEVICES",
    .alignment_bytes = 256,
    .granularity_bytes = size_t{2} << 20,
    .legacy_stream = legacy_stream,
    .per_thread_stream = per_thread_stream,
    .relaxed_capture_mode = static_cast<unsigned>(CaptureMode::relaxed),
    .driver_bytes = sizeof(CudaDriver),
    .construct_driver = [](void *memory) -> Driver * { return new (memory) CudaDriver; },
    .sharing = {sizeof(cistern_sharing_info), "cuda", CISTERN_SHARING_NOT_WITH_ITSELF},
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "cuda",
                                &provider_ops<vendor>, nullptr};

}  // namespace
}  // namespace cistern::gpu::cuda

const cistern_plugin *cistern_plugin_cuda() {
    return &cistern::gpu::cuda::plugin;
}
