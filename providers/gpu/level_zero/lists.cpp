// Streams, which are immediate command lists, and all that is appended to them.
#include <bit>

#include "providers/gpu/level_zero/driver.hpp"

namespace cistern::gpu::level_zero {
namespace {

List as_list(void *stream) noexcept {
    return static_cast<List>(stream);
}

Marker &as_marker(void *event) noexcept {
    return *static_cast<Marker *>(event);
}

// Before API 1.7 no list keeps order by itself, and a driver ignores the flag that asks for it.
template <typename Append>
Result append_in_order(const Functions &ze, void *stream, Append append) noexcept {
    const Turn turn{as_list(stream)};
    CISTERN_GPU_TRY(ze.zeCommandListAppendBarrier(as_list(stream), nullptr, 0, nullptr));
    return append(as_list(stream));
}

}  // namespace

// The lists of one engine share its queue, where each waits for what the others appended before.
Result ZeDriver::create_transfer_stream(void *&stream) noexcept {
    return create_list(true, stream);
}

Result ZeDriver::create_list(bool prefers_copy_engine, void *&stream) noexcept {
    Listing<QueueGroupProperties, 16> groups;
    CISTERN_GPU_TRY(groups.fill(zeDeviceGetCommandQueueGroupProperties, device_));
    const auto first_with = [&](uint32_t wanted, uint32_t unwanted) {
        return std::find_if(groups.begin(), groups.end(), [&](const auto &group) {
            return (group.flags & (wanted | unwanted)) == wanted;
        });
    };
    const auto *group = first_with(queue_group_copy, queue_group_compute);
    if (!prefers_copy_engine || group == groups.end()) group = first_with(queue_group_compute, 0);
    if (group == groups.end())
        return because(Outcome::unsupported, "the device has no compute engine");
    const auto create = [&](uint32_t flags) {
        const QueueDescriptor descriptor{.ordinal = static_cast<uint32_t>(group - groups.begin()),
                                         .flags = flags,
                                         .mode = queue_asynchronous};
        return fetch<List>(stream, [&](List *out) {
            return zeCommandListCreateImmediate(context_, device_, &descriptor, out);
        });
    };
    // An old validation layer refuses the flag.
    const Result first = create(queue_in_order);
    return first.outcome == Outcome::invalid ? create(0) : first;
}

Result ZeDriver::destroy_stream(void *stream) noexcept {
    return synchronize_stream(stream).then([&] { return zeCommandListDestroy(as_list(stream)); });
}

Result ZeDriver::stream_context(void * /*stream*/, void *&context) noexcept {
    context = context_;
    return {context == nullptr ? Outcome::no_context : Outcome::ok};
}

// Handles are reused, but only an idle list may be destroyed. So the next one under its handle is
// behind all its work, and the two may as well be one stream.
Result ZeDriver::stream_id(void *stream, uint64_t &id) noexcept {
    return set(id, reinterpret_cast<uintptr_t>(stream));
}

Result ZeDriver::wait_for_list(List list, uint64_t timeout_ns) noexcept {
    Marker marker{list};
    const Result result =
        signals_.record(marker, list).then([&] { return signals_.wait(marker, timeout_ns); });
    signals_.forget(marker);
    return result;
}

Result ZeDriver::query_stream(void *stream) noexcept {
    const Result result = zeCommandListHostSynchronize(as_list(stream), 0);
    // A barrier takes a moment to pass even on an idle list.
    constexpr uint64_t moment_ns = 1'000'000;
    return result.outcome == Outcome::unsupported ? wait_for_list(as_list(stream), moment_ns)
                                                  : result;
}

Result ZeDriver::synchronize_stream(void *stream) noexcept {
    return wait_for_list(as_list(stream), forever);
}

Result ZeDriver::synchronize_context() noexcept {
    CISTERN_GPU_TRY(zeDeviceSynchronize(device_));
    for (const Gpu &gpu : gpus_.all()) {
        if (gpu.driver != driver_) continue;
        // Each sub-device has queues of its own.
        SubDevices parts;
        CISTERN_GPU_TRY(if_supported(parts.fill(zeDeviceGetSubDevices, gpu.device)));
        if (gpu.device != device_) CISTERN_GPU_TRY(zeDeviceSynchronize(gpu.device));
        for (Device part : parts) {
            if (part != device_) CISTERN_GPU_TRY(zeDeviceSynchronize(part));
        }
    }
    return {};
}

Result ZeDriver::create_event(void *stream, void *&event) noexcept {
    event = kit::create<Marker>(*services_, as_list(stream));
    return event == nullptr ? no_bookkeeping : Result{};
}

Result ZeDriver::destroy_event(void *event) noexcept {
    signals_.forget(as_marker(event));
    kit::destroy(*services_, &as_marker(event));
    return {};
}

Result ZeDriver::record_event(void *event, void *stream) noexcept {
    return signals_.record(as_marker(event), as_list(stream));
}

// Each way asks more of the program than the one before: nothing; that the list still exists; and
// that no other thread is appending to it.
Result ZeDriver::record_context(void *event) noexcept {
    Marker &marker = as_marker(event);
    Result result = synchronize_context();
    if (result.outcome == Outcome::unsupported)
        result = zeCommandListHostSynchronize(marker.list, forever);
    return result.outcome == Outcome::unsupported ? signals_.record(marker, marker.list) : result;
}

Result ZeDriver::query_event(void *event) noexcept {
    return signals_.wait(as_marker(event), 0);
}

Result ZeDriver::synchronize_event(void *event) noexcept {
    return signals_.wait(as_marker(event), forever);
}

Result ZeDriver::wait_event(void *stream, void *event) noexcept {
    return signals_.order_behind(as_marker(event), as_list(stream));
}

Result ZeDriver::copy(void *dst, const void *src, size_t size, void *stream) noexcept {
    return append_in_order(*this, stream, [&](List list) {
        return zeCommandListAppendMemoryCopy(list, dst, src, size, nullptr, 0, nullptr);
    });
}

Result ZeDriver::copy_peer(void *dst, Site to, const void *src, Site from, size_t size,
                           void *stream) noexcept {
    uint8_t reaches = 0;
    if (to.context == from.context)
        CISTERN_GPU_TRY(zeDeviceCanAccessPeer(device_, handle_of(from.device), &reaches));
    if (reaches == 0) return because(Outcome::unsupported, "they have no direct path");
    return copy(dst, src, size, stream);
}

Result ZeDriver::fill(void *dst, uint32_t value, size_t value_bytes, size_t count,
                      void *stream) noexcept {
    static_assert(std::endian::native == std::endian::little);
    const Result result = append_in_order(*this, stream, [&](List list) {
        return zeCommandListAppendMemoryFill(list, dst, &value, value_bytes, count * value_bytes,
                                             nullptr, 0, nullptr);
    });
    if (value_bytes == 1 || result.code != static_cast<int>(Status::invalid_size)) return result;
    return because(Outcome::unsupported, "the list's engine repeats no pattern that long");
}

Result ZeDriver::prefetch(const void *ptr, size_t size, int device, void *stream) noexcept {
    if (device != number_) {
        return because(Outcome::unsupported,
                       "Level Zero prefetches only to the memory's own device; the data is intact");
    }
    return append_in_order(*this, stream, [&](List list) {
        return zeCommandListAppendMemoryPrefetch(list, ptr, size);
    });
}

Result ZeDriver::advise(const void *ptr, size_t size, cistern_advice advice, int device) noexcept {
    const auto give = [&](Advice given) { return append_advice(ptr, size, given, number_); };
    // The host's preference is apart from a device's, and an old driver does not know it.
    const auto clear_host = [&] {
        return has_preferred_host_ ? give(Advice::clear_prefers_host) : Result{};
    };
    switch (advice) {
        case CISTERN_ADVICE_READ_MOSTLY:
            return give(Advice::set_read_mostly);
        case CISTERN_ADVICE_UNSET_READ_MOSTLY:
            return give(Advice::clear_read_mostly);
        case CISTERN_ADVICE_PREFERRED_LOCATION:
            if (device == CISTERN_DEVICE_HOST) {
                CISTERN_GPU_TRY(give(Advice::set_prefers_host));
                return set(has_preferred_host_, true);
            }
            if (gpus_[device].driver != driver_)
                return because(Outcome::unsupported, "that device has another driver");
            return clear_host().then(
                [&] { return append_advice(ptr, size, Advice::set_preferred_location, device); });
        case CISTERN_ADVICE_UNSET_PREFERRED_LOCATION:
            return clear_host().then([&] { return give(Advice::clear_preferred_location); });
        default:
            return because(Outcome::unsupported,
                           "Level Zero has no accessed-by advice; the data is intact");
    }
}

// Advice is a command, so it needs a list. Of threads that race to make one, all but one lose.
Result ZeDriver::append_advice(const void *ptr, size_t size, Advice advice, int device) noexcept {
    void *stream = advice_list_;
    if (stream == nullptr) {
        void *created = nullptr;
        CISTERN_GPU_TRY(create_stream(created));
        if (advice_list_.compare_exchange_strong(stream, created)) {
            stream = created;
        } else {
            (void)zeCommandListDestroy(as_list(created));
        }
    }
    const auto append = [&](List list) {
        return zeCommandListAppendMemAdvise(list, handle_of(device), ptr, size, advice);
    };
    return append_in_order(*this, stream, append).then([&] { return synchronize_stream(stream); });
}

Result ZeDriver::close() noexcept {
    if (advice_list_ != nullptr) {
        CISTERN_GPU_TRY(destroy_stream(advice_list_));
        advice_list_ = nullptr;
    }
    allocations_.clear(*services_);
    return signals_.close();
}

}  // namespace cistern::gpu::level_zero
