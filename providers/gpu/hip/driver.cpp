// The HIP provider: the shared layer's calls, translated to the HIP runtime's.
#include <cistern/hip.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

#include "providers/gpu/hip/device.hpp"
#include "providers/gpu/ops.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::hip {
namespace {

constexpr const char *virtual_memory_key = "virtual_memory";
constexpr size_t large_page_bytes = size_t{2} << 20;

// HIP has a current device instead of a context.
void *context_of(int device) noexcept {
    return reinterpret_cast<void *>(static_cast<uintptr_t>(device) + 1);
}

int device_of(void *context) noexcept {
    return static_cast<int>(reinterpret_cast<uintptr_t>(context) - 1);
}

// Null means the same as hipStreamLegacy, which many releases would follow as a pointer.
Stream as_stream(void *handle) noexcept {
    return reinterpret_cast<uintptr_t>(handle) == legacy_stream ? nullptr
                                                                : static_cast<Stream>(handle);
}

Mark &as_mark(void *handle) noexcept {
    return *static_cast<Mark *>(handle);
}

// Any call starts the runtime, and "invalid device" is how it says that it found none.
Result as_first_call(Result result) noexcept {
    if (result.code == static_cast<int>(Status::invalid_device))
        result.outcome = Outcome::no_device;
    return result;
}

class HipDriver final : public Driver, Functions {
public:
    cistern_status configure(const cistern_provider_args &args) noexcept override {
        services_ = args.services;
        wants_virtual_memory_ = args.services->option_number(args.options, virtual_memory_key) != 0;
        if (args.setup->context == nullptr) return CISTERN_OK;
        return args.services->fail(
            CISTERN_INVALID_ARGUMENT,
            "the HIP provider takes no context; name the device in the spec");
    }

    Table table() noexcept override { return entries; }

    const char *explain(int code) noexcept override {
        return hipGetErrorString.is_present() ? hipGetErrorString(static_cast<Status>(code))
                                              : nullptr;
    }

    Result initialize() noexcept override {
        return learn_version().then(
            [&] { return hipInit.is_present() ? as_first_call(call(hipInit, 0U)) : Result{}; });
    }
    Result count_devices(int &count) noexcept override {
        return as_first_call(call(hipGetDeviceCount, &count));
    }
    Result current_device(int &device) noexcept override { return call(hipGetDevice, &device); }

    Result select_device(int device, DeviceFacts &facts) noexcept override {
        device_ = device;
        uses_marks_ = Mark::is_needed_and_possible(*this);
        bool retries_faults = false;  // XNACK
        const auto ask = [this](DeviceAttribute attribute, int &value) {
            return call(hipDeviceGetAttribute, &value, attribute, device_);
        };
        CISTERN_GPU_TRY(name_device(facts));
        CISTERN_GPU_TRY(call(hipDeviceTotalMem, &facts.total_bytes, device));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::managed_memory, facts.managed_memory));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::integrated, facts.integrated));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::concurrent_managed_access,
                                 facts.concurrent_managed_access));
        CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::pageable_memory_access, retries_faults));
        CISTERN_GPU_TRY(facts.ask_pci_address<DeviceAttribute>(ask));
        facts.no_virtual_memory = why_no_virtual_memory();
        if (facts.no_virtual_memory == nullptr)
            CISTERN_GPU_TRY(ask_flag(ask, DeviceAttribute::virtual_memory, facts.virtual_memory));
        facts.dma_buf = true;
        facts.may_skip_waits = uses_marks_ && Mark::needs_events();
        facts.synchronizing_is_gentle = version() < release(6, 2);
        facts.unpinning_waits = !facts.synchronizing_is_gentle && hipLaunchHostFunc.is_present() &&
                                first_missing(entries, Need::registration) == nullptr;
        facts.reset_takes_pages = facts.virtual_memory;
        facts.keeps_exports = keeps_exports_ =
            version() >= release(7) && !has_setting("HSA_ENABLE_IPC_MODE_LEGACY", '1');
        facts.equal_pages = facts.virtual_memory && needs_equal_pages();
        facts.managed_migrates =
            facts.concurrent_managed_access && retries_faults && !facts.integrated;
        return {};
    }

    Result page_granularity(size_t &bytes) noexcept override {
        const PageProperties properties = page_properties();
        const Result result = call_for<size_t>(bytes, hipMemGetAllocationGranularity, &properties,
                                               Granularity::minimum);
        bytes = std::max(bytes, least_page_bytes());
        return result;
    }

    Result can_reach(int accessor, int owner, bool &reaches) noexcept override {
        return call_for<int>(reaches, hipDeviceCanAccessPeer, accessor, owner);
    }
    Result device_uuid(int device, Uuid &uuid) noexcept override {
        DeviceUuid found{};
        const Result result = call(hipDeviceGetUuid, &found, device);
        uuid = found.bytes;
        return result;
    }

    // Of an address that it does not know, HIP says "invalid value" or gives a type of its own.
    Result classify(const void *ptr, cistern_memory_kind &kind, int &device) noexcept override {
        if (sees_no_device_) return {Outcome::no_device};
        PointerAttributes found{};
        const Result result = learn_version().then(
            [&] { return as_first_call(call(hipPointerGetAttributes, &found, ptr)); });
        if (result.outcome == Outcome::no_device) sees_no_device_ = true;
        if (!result) return result.ignoring(Outcome::invalid);
        const MemoryTypes types = memory_types(version());
        if (found.type == types.host) kind = CISTERN_MEMORY_PINNED;
        if (found.type == types.device) kind = CISTERN_MEMORY_DEVICE;
        if (found.type == types.managed || found.is_managed != 0) kind = CISTERN_MEMORY_MANAGED;
        if (kind == CISTERN_MEMORY_DEVICE || kind == CISTERN_MEMORY_MANAGED) device = found.device;
        return result;
    }

    Result retain_context(void *&context) noexcept override {
        context = context_of(device_);
        return {};
    }
    Result release_context() noexcept override { return {}; }
    // An injected table may have no way to tell.
    Result context_id(void *context, uint64_t &id) noexcept override {
        if (!hipPointerGetAttribute.is_present()) return {};
        const int number = device_of(context);
        if (number == device_ && shared_ != nullptr) [[likely]]
            return shared().identify(*this, id);
        Device *device = Device::find(*services_, *this, number);
        if (device == nullptr) return no_bookkeeping;
        Result result = device->identify(*this, id);
        if (result.outcome == Outcome::reset) result = renew(*device, number, id);
        if (result && number == device_) {
            first_id_ = id;
            shared_ = device;
        }
        return result;
    }
    // Unless there is only one device, a reset leaves pinned, managed and registered memory alone.
    bool outlived_reset(void *ptr) noexcept override {
        uint64_t id = 0;
        return identify(ptr, id) && id != 0 && id <= newest_host_id_;
    }
    Result current_context(void *&context) noexcept override {
        int device = 0;
        const Result result = current_device(device);
        context = context_of(device);
        return result;
    }
    Result enter_context(void *context) noexcept override {
        return call(hipSetDevice, device_of(context));
    }
    Result leave_context(void *previous) noexcept override { return enter_context(previous); }
    Result exchange_capture_mode(unsigned &mode) noexcept override {
        auto exchanged = static_cast<CaptureMode>(mode);
        const Result result = call(hipThreadExchangeStreamCaptureMode, &exchanged);
        if (result) mode = static_cast<unsigned>(exchanged);
        return result;
    }

    Result free_bytes(size_t &bytes) noexcept override {
        size_t total_bytes = 0;
        const Result result = call(hipMemGetInfo, &bytes, &total_bytes);
        if (result && shared_ != nullptr) bytes += shared().exported.kept_bytes();
        return result;
    }
    Result alloc(cistern_memory_kind kind, size_t size, void *&ptr) noexcept override {
        if (kind == CISTERN_MEMORY_DEVICE) return alloc_on_device(size, ptr);
        const bool is_pinned = kind == CISTERN_MEMORY_PINNED;
        const Result result =
            is_pinned ? alloc_pinned(size, ptr) : call(hipMallocManaged, &ptr, size, attach_global);
        // Fine-grained memory bypasses the device's caches, but is correct, so a refusal is fine.
        if (result && !is_pinned)
            (void)call(hipMemAdvise, ptr, size, Advice::coarse_grain, device_);
        return note_host_memory(result, ptr);
    }
    Result free(cistern_memory_kind kind, void *ptr) noexcept override {
        if (kind == CISTERN_MEMORY_PINNED)
            return call(hipHostFree.is_present() ? hipHostFree : hipFreeHost, ptr);
        return shared_ != nullptr && shared().exported.keep(ptr) ? Result{} : call(hipFree, ptr);
    }

    Result reserve(void *hint, size_t size, void *&base) noexcept override {
        return call(hipMemAddressReserve, &base, size, least_page_bytes(), hint, 0U);
    }
    Result unreserve(void *base, size_t size) noexcept override {
        return unless_reset([&] { return call(hipMemAddressFree, base, size); });
    }
    Result create_page(size_t size, cistern_page &page) noexcept override {
        const PageProperties properties = page_properties();
        return call_for<Page>(page, hipMemCreate, size, &properties, 0U);
    }
    Result release_page(cistern_page page) noexcept override {
        return unless_reset([&] { return call(hipMemRelease, reinterpret_cast<Page>(page)); });
    }
    Result map(void *address, cistern_page page, size_t size) noexcept override {
        return call(hipMemMap, address, size, 0U, reinterpret_cast<Page>(page), 0U);
    }
    Result grant_access(void *address, size_t size, int device) noexcept override {
        const Access access{{location_device, device}, access_read_write};
        return call(hipMemSetAccess, address, size, &access, 1U);
    }
    Result unmap(void *address, size_t size) noexcept override {
        return unless_reset([&] { return call(hipMemUnmap, address, size); });
    }

    Result enable_peer(int peer, void *own_context) noexcept override {
        return on_device(peer, own_context, [&] {
            return call(hipDeviceEnablePeerAccess, device_, 0U).ignoring(Outcome::already_done);
        });
    }

    // Pages are not shared: how their import takes its descriptor changed during HIP 7.
    Result find_allocation(void *ptr, void *&base, size_t &size) noexcept override {
        return call(hipMemGetAddressRange, &base, &size, ptr);
    }
    Result export_allocation(void *base, cistern_ticket &ticket) noexcept override {
        IpcHandle handle{};
        if (shared_ != nullptr && keeps_exports_)
            CISTERN_GPU_TRY(shared().exported.add(*services_, base, ticket.size));
        const Result result = call(hipIpcGetMemHandle, &handle, base);
        std::memcpy(ticket.bytes, &handle, sizeof handle);
        return result;
    }
    Result open_allocation(const cistern_ticket &ticket, void *&base) noexcept override {
        IpcHandle handle{};
        std::memcpy(&handle, ticket.bytes, sizeof handle);
        return call(hipIpcOpenMemHandle, &base, handle, ipc_lazy_peer_access(version()));
    }
    Result close_allocation(void *base) noexcept override {
        return call(hipIpcCloseMemHandle, base);
    }
    Result export_dma_buf(void *ptr, size_t size, cistern_ticket &ticket) noexcept override {
        return call(hipMemGetHandleForAddressRange, &ticket.descriptor, ptr, size,
                    RangeHandleType::dma_buf, 0U);
    }

    Result prefetch(const void *ptr, size_t size, int device, void *stream) noexcept override {
        static_assert(device_cpu == CISTERN_DEVICE_HOST);
        return call(hipMemPrefetchAsync, ptr, size, device, as_stream(stream));
    }
    Result advise(const void *ptr, size_t size, cistern_advice advice,
                  int device) noexcept override {
        return call(hipMemAdvise, ptr, size, static_cast<Advice>(advice), device);
    }
    // HIP 5 and 6 would pin a range twice, and unpinning would then undo the program's own pin.
    Result pin(void *ptr, size_t size) noexcept override {
        for (const char *end : {static_cast<char *>(ptr), static_cast<char *>(ptr) + size - 1}) {
            cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
            int device = -1;
            CISTERN_GPU_TRY(classify(end, kind, device).ignoring(Outcome::unsupported));
            if (kind != CISTERN_MEMORY_UNKNOWN) return {Outcome::already_done};
        }
        return note_host_memory(call(hipHostRegister, ptr, size, host_register_portable), ptr);
    }
    Result pin_own_page(void *page) noexcept override {
        return call(hipHostRegister, page, 1U, host_register_portable);
    }
    Result unpin(void *ptr) noexcept override { return call(hipHostUnregister, ptr); }

    Result create_stream(void *&stream) noexcept override {
        return call_for<Stream>(stream, hipStreamCreateWithFlags, stream_non_blocking);
    }
    Result destroy_stream(void *stream) noexcept override {
        return call(hipStreamDestroy, as_stream(stream));
    }
    Result stream_context(void *stream, void *&context) noexcept override {
        int device = 0;
        Result result;
        if (hipStreamGetDevice.is_present()) {
            result = call(hipStreamGetDevice, as_stream(stream), &device);
        } else if (device = hipGetStreamDeviceId(as_stream(stream)); device < 0) {
            result = {Outcome::invalid, device, hipGetStreamDeviceId.name};
        }
        context = context_of(device);
        return result;
    }
    Result check_capture(void *stream) noexcept override {
        CaptureStatus status = CaptureStatus::none;
        const Result result = call(hipStreamIsCapturing, as_stream(stream), &status);
        return result && status != CaptureStatus::none ? Result{Outcome::capturing} : result;
    }
    [[nodiscard]] const char *obstacle_to(cistern_feature feature) const noexcept override {
        if (feature != CISTERN_FEATURE_CAPTURES || version() >= release(5, 6)) return nullptr;
        return "before HIP 5.6, the streams of one capture may not share its id";
    }
    Result describe_capture(void *stream, uint64_t &id, void *&graph) noexcept override {
        CaptureStatus status = CaptureStatus::none;
        unsigned long long found = 0;
        const Result result = fetch<Graph>(graph, [&](Graph *out) {
            return call(hipStreamGetCaptureInfo_v2, as_stream(stream), &status, &found, out,
                        nullptr, nullptr);
        });
        id = status == CaptureStatus::active ? found : 0;
        return result;
    }
    // In HIP 6.2 a launch that is in flight does not hold its executable's user objects.
    Result create_user_object(void (*gone)(void *), void *data, void *&object) noexcept override {
        if (version() < release(7) || !hipUserObjectRelease.is_present() ||
            !hipGraphRetainUserObject.is_present())
            return no_user_objects;
        return call_for<UserObject>(object, hipUserObjectCreate, data, gone, 1U,
                                    user_object_no_destructor_sync);
    }
    Result share_user_object(void *object, void *graph) noexcept override {
        return call(hipGraphRetainUserObject, static_cast<Graph>(graph),
                    static_cast<UserObject>(object), 1U, 0U);
    }
    Result release_user_object(void *object) noexcept override {
        return call(hipUserObjectRelease, static_cast<UserObject>(object), 1U);
    }
    // For an injected table that cannot have marks. Before 7 it is safe to ask about a destroyed
    // stream.
    bool hides_events(void *stream) noexcept override {
        return !uses_marks_ && version() >= release(5, 7) && version() < release(7) &&
               check_capture(stream).outcome == Outcome::capturing;
    }
    // HIP gives a handle to a new stream only once the old one's work has run, so on one device the
    // two may as well be one stream.
    Result stream_id(void *stream, uint64_t &id) noexcept override {
        const auto handle = reinterpret_cast<uintptr_t>(stream);
        if (!hipStreamGetId.is_present() && handle != per_thread_stream) {
            constexpr int address_bits = 57;
            void *context = nullptr;
            const Result result = stream_context(stream, context);
            id = handle + (static_cast<uint64_t>(device_of(context)) << address_bits);
            return result;
        }
        return fetch<unsigned long long>(
            id, [&](auto *out) { return call(hipStreamGetId, as_stream(stream), out); });
    }
    Result query_stream(void *stream) noexcept override {
        return call(hipStreamQuery, as_stream(stream));
    }
    Result synchronize_stream(void *stream) noexcept override {
        return call(hipStreamSynchronize, as_stream(stream));
    }
    Result synchronize_context() noexcept override { return call(hipDeviceSynchronize); }
    Result queue_host_call(void *stream, HostFunction function, void *data) noexcept override {
        return call(hipLaunchHostFunc, as_stream(stream), function, data);
    }

    Result create_event(void * /*stream*/, void *&event) noexcept override {
        if (uses_marks_) return create_mark(event);
        return call_for<Event>(event, hipEventCreateWithFlags, event_disable_timing);
    }
    Result destroy_event(void *event) noexcept override {
        if (uses_marks_) return Marks::destroy(*this, as_mark(event));
        return call(hipEventDestroy, as_event(event));
    }
    Result record_event(void *event, void *stream) noexcept override {
        if (uses_marks_) return as_mark(event).record(*this, as_stream(stream));
        return call(hipEventRecord, as_event(event), as_stream(stream));
    }
    Result query_event(void *event) noexcept override {
        if (uses_marks_) return {as_mark(event).has_passed() ? Outcome::ok : Outcome::not_ready};
        return call(hipEventQuery, as_event(event));
    }
    Result synchronize_event(void *event) noexcept override {
        if (uses_marks_) return as_mark(event).synchronize(*this);
        return call(hipEventSynchronize, as_event(event));
    }
    Result wait_event(void *stream, void *event) noexcept override {
        if (uses_marks_) return as_mark(event).hold_back(*this, as_stream(stream));
        return call(hipStreamWaitEvent, as_stream(stream), as_event(event), 0U);
    }

    Result copy(void *dst, const void *src, size_t size, void *stream) noexcept override {
        return call(hipMemcpyAsync, dst, src, size, CopyKind::inferred, as_stream(stream));
    }
    Result copy_peer(void *dst, Site to, const void *src, Site from, size_t size,
                     void *stream) noexcept override {
        return call(hipMemcpyPeerAsync, dst, to.device, src, from.device, size, as_stream(stream));
    }
    // HIP 6 refuses a fill that goes on into the next page.
    Result fill(void *dst, uint32_t value, size_t value_bytes, size_t count,
                void *stream) noexcept override {
        const bool goes_by_page = wants_virtual_memory_ && version() < release(7, 2) &&
                                  hipMemGetAddressRange.is_present();
        for (auto *next = static_cast<char *>(dst); count != 0;) {
            size_t part = count;
            void *page = nullptr;
            size_t page_bytes = 0;
            const Result found = goes_by_page ? find_allocation(next, page, page_bytes) : Result{};
            if (found && page != nullptr) {
                const size_t before_bytes = static_cast<size_t>(next - static_cast<char *>(page));
                part = std::clamp<size_t>((page_bytes - before_bytes) / value_bytes, 1, count);
            }
            CISTERN_GPU_TRY(fill_at_once(next, value, value_bytes, part, stream));
            next += part * value_bytes;
            count -= part;
        }
        return {};
    }

private:
    [[nodiscard]] Device &shared() const noexcept { return *shared_; }

    Result renew(Device &device, int number, uint64_t &id) noexcept {
        void *previous = nullptr;
        auto mode = static_cast<unsigned>(CaptureMode::relaxed);
        CISTERN_GPU_TRY(current_context(previous));
        CISTERN_GPU_TRY(exchange_capture_mode(mode));
        const Result result =
            on_device(number, previous, [&] { return device.renew(*services_, *this, id); });
        if (!exchange_capture_mode(mode)) (void)exchange_capture_mode(mode);
        return result;
    }

    // A reset frees some of what HIP keeps for pages, and giving them back then fails or crashes.
    template <typename GiveBack>
    Result unless_reset(GiveBack give_back) noexcept {
        if (shared_ == nullptr) return give_back();
        uint64_t id = 0;
        const Result known = shared().identify(*this, id);
        if (known.outcome == Outcome::reset || (known && id != first_id_)) return {};
        return known.then(give_back);
    }

    // For outlived_reset. What is allocated at the address after a reset has a higher id.
    Result note_host_memory(Result made, void *ptr) noexcept {
        uint64_t id = 0;
        if (!made || shared_ == nullptr || !identify(ptr, id)) return made;
        for (uint64_t newest = 0;
             newest < id && !newest_host_id_.compare_exchange_weak(newest, id);) {
        }
        return made;
    }

    template <typename Body>
    Result on_device(int device, void *previous, Body body) noexcept {
        CISTERN_GPU_TRY(enter_context(context_of(device)));
        const Result result = body();
        if (!leave_context(previous)) (void)leave_context(previous);
        return result;
    }

    // It is the current device's, which the shared layer has just identified.
    Result create_mark(void *&event) noexcept {
        int number = 0;
        CISTERN_GPU_TRY(current_device(number));
        Device *device = Device::find(*services_, *this, number);
        if (device == nullptr) return no_bookkeeping;
        return fetch<Mark *>(event, [&](Mark **out) { return device->marks.create(*this, *out); });
    }

    // A kept allocation that is far too large waits for a better use, while there is other memory.
    Result alloc_on_device(size_t size, void *&ptr) noexcept {
        const auto take_kept = [&](size_t most_bytes) {
            ptr = shared_ == nullptr ? nullptr : shared().exported.take(size, most_bytes);
            return ptr != nullptr;
        };
        if (take_kept(2 * std::min(size, SIZE_MAX / 2))) return {};
        const Result result = call(hipMalloc, &ptr, size);
        return result.outcome == Outcome::out_of_memory && take_kept(SIZE_MAX) ? Result{} : result;
    }

    Result fill_at_once(void *dst, uint32_t value, size_t value_bytes, size_t count,
                        void *stream) const noexcept {
        Stream queue = as_stream(stream);
        if (value_bytes == 4)
            return call(hipMemsetD32Async, dst, static_cast<int>(value), count, queue);
        if (value_bytes == 2)
            return call(hipMemsetD16Async, dst, static_cast<uint16_t>(value), count, queue);
        const auto byte = static_cast<uint8_t>(value);
        return hipMemsetD8Async.is_present() ? call(hipMemsetD8Async, dst, byte, count, queue)
                                             : call(hipMemsetAsync, dst, byte, count, queue);
    }

    Result name_device(DeviceFacts &facts) const noexcept {
        (void)std::snprintf(facts.name.data(), facts.name.size(), "HIP device %d", device_);
        if (!hipDeviceGetName.is_present()) return {};
        return call(hipDeviceGetName, facts.name.data(), static_cast<int>(facts.name.size() - 1),
                    device_);
    }

    // Releases have kept unmapped pages from the device, and lost writes to newly mapped ones. So
    // it is for the user to ask for, and no page is ever mapped twice.
    [[nodiscard]] const char *why_no_virtual_memory() const noexcept {
        if (version() < release(5, 3)) return "virtual memory needs HIP 5.3 or later";
        if (wants_virtual_memory_) return nullptr;
        return "HIP's virtual memory is in beta; virtual_memory=on turns it on";
    }

    // HIP 7 grants access to a mapping only if the sizes of its reservation's first few add up to
    // that one's. Pages of HIP's own granularity would be far too many.
    [[nodiscard]] bool needs_equal_pages() const noexcept { return version() >= release(7); }
    [[nodiscard]] size_t least_page_bytes() const noexcept {
        return needs_equal_pages() ? large_page_bytes : 0;
    }

    [[nodiscard]] PageProperties page_properties() const noexcept {
        return {allocation_pinned, 0, {location_device, device_}, nullptr, {}};
    }

    const cistern_services *services_ = nullptr;
    int device_ = 0;
    bool wants_virtual_memory_ = false;
    bool keeps_exports_ = false;
    bool uses_marks_ = false;                // in place of events
    std::atomic<Device *> shared_{nullptr};  // null until it has been identified
    std::atomic<uint64_t> first_id_{0};
    std::atomic<uint64_t> newest_host_id_{0};
    // HIP 5 would try to start again at every call.
    std::atomic<bool> sees_no_device_{false};
};

constexpr std::array sonames =
    system::is_windows ? std::array{"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"}
                       : std::array{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"};

constexpr auto keys = with_common_options(cistern_option{sizeof(cistern_option), virtual_memory_key,
                                                         CISTERN_OPTION_BOOLEAN, nullptr, "off"});

constexpr Vendor vendor{
    .title = "HIP",
    .sonames = sonames,
    .remedy = "install ROCm's HIP runtime",
    .visibility_variable = "HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES",
    .alignment_bytes = 256,
    .granularity_bytes = large_page_bytes,
    .legacy_stream = legacy_stream,
    .per_thread_stream = per_thread_stream,
    .relaxed_capture_mode = static_cast<unsigned>(CaptureMode::relaxed),
    .driver_bytes = sizeof(HipDriver),
    .construct_driver = [](void *memory) -> Driver * { return new (memory) HipDriver; },
    .sharing = {sizeof(cistern_sharing_info), "hip", CISTERN_SHARING_NOT_WITH_ITSELF},
    .options = keys,
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "hip",
                                &provider_ops<vendor>, nullptr};

}  // namespace
}  // namespace cistern::gpu::hip

const cistern_plugin *cistern_plugin_hip() {
    return &cistern::gpu::hip::plugin;
}
