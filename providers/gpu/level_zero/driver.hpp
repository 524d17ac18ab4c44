// The Level Zero provider: the shared layer's calls, translated to the ze API.
#pragma once

#include <optional>

#include "providers/gpu/driver.hpp"
#include "providers/gpu/level_zero/devices.hpp"
#include "providers/gpu/level_zero/sharing.hpp"
#include "providers/gpu/level_zero/signals.hpp"
#include "providers/gpu/mappings.hpp"

namespace cistern::gpu::level_zero {

// Newer GPUs compress device memory in units of this, which two blocks must not share.
inline constexpr size_t alignment_bytes = 512;

class ZeDriver final : public Driver, Functions {
public:
    Table table() noexcept override { return entries; }
    const char *explain(int code) noexcept override {
        return meaning_of(static_cast<Status>(code)).words;
    }

    // open.cpp
    cistern_status configure(const cistern_provider_args &args) noexcept override;
    Result initialize() noexcept override;
    Result count_devices(int &count) noexcept override;
    Result take_handles(const cistern_provider_args &args, int &device) noexcept override;
    Result select_device(int device, DeviceFacts &facts) noexcept override;
    Result page_granularity(size_t &bytes) noexcept override { return set(bytes, page_bytes_); }
    [[nodiscard]] const char *obstacle_to(cistern_feature feature) const noexcept override;
    [[nodiscard]] const char *why_plain(const cistern_services & /*services*/,
                                        bool /*may_leave_device*/) const noexcept override {
        return "Intel's driver corrupts its heap if pages are mapped or unmapped while commands "
               "that use their range are appended or recorded";
    }
    Result retain_context(void *&context) noexcept override;
    Result release_context() noexcept override { return release_shared_context(*this, driver_); }

    // Every call names its context, and nothing is captured.
    Result current_device(int &device) noexcept override { return set(device, number_); }
    Result current_context(void *&context) noexcept override { return set(context, context_); }
    Result enter_context(void * /*context*/) noexcept override { return {}; }
    Result leave_context(void * /*previous*/) noexcept override { return {}; }
    Result exchange_capture_mode(unsigned & /*mode*/) noexcept override { return {}; }
    Result check_capture(void * /*stream*/) noexcept override { return {}; }

    // memory.cpp
    Result free_bytes(size_t &bytes) noexcept override;
    Result alloc(cistern_memory_kind kind, size_t size, void *&ptr) noexcept override;
    Result free(cistern_memory_kind /*kind*/, void *ptr) noexcept override {
        return release(ptr, free_policy_);
    }
    Result reserve(void *hint, size_t size, void *&base) noexcept override;
    Result unreserve(void *base, size_t size) noexcept override;
    Result create_page(size_t size, cistern_page &page) noexcept override;
    Result release_page(cistern_page page) noexcept override;
    Result map(void *address, cistern_page page, size_t size) noexcept override;
    Result grant_access(void *address, size_t size, int device) noexcept override;
    Result unmap(void *address, size_t size) noexcept override;
    Result classify(const void *ptr, cistern_memory_kind &kind, int &device) noexcept override;
    Result can_reach(int accessor, int owner, bool &reaches) noexcept override;

    const void *scope() noexcept override { return borrows_context_ ? context_.load() : nullptr; }
    Result enable_peer(int peer, void *own_context) noexcept override;

    // registration.cpp
    Result pin(void *ptr, size_t size) noexcept override;
    Result unpin(void *ptr) noexcept override;

    // external_memory.cpp
    void make_shareable() noexcept override { is_shareable_ = true; }
    Result device_uuid(int device, Uuid &uuid) noexcept override;
    Result find_allocation(void *ptr, void *&base, size_t &size) noexcept override;
    Result export_allocation(void *base, cistern_ticket &ticket) noexcept override;
    Result open_allocation(const cistern_ticket &ticket, void *&base) noexcept override;
    Result close_allocation(void *base) noexcept override;
    Result export_dma_buf(void *ptr, size_t size, cistern_ticket &ticket) noexcept override;

    // lists.cpp
    Result create_stream(void *&stream) noexcept override { return create_list(false, stream); }
    Result create_transfer_stream(void *&stream) noexcept override;
    Result destroy_stream(void *stream) noexcept override;
    Result stream_context(void *stream, void *&context) noexcept override;
    Result stream_id(void *stream, uint64_t &id) noexcept override;
    Result query_stream(void *stream) noexcept override;
    Result synchronize_stream(void *stream) noexcept override;
    Result synchronize_context() noexcept override;
    Result create_event(void *stream, void *&event) noexcept override;
    Result destroy_event(void *event) noexcept override;
    Result record_event(void *event, void *stream) noexcept override;
    Result record_context(void *event) noexcept override;
    Result query_event(void *event) noexcept override;
    Result synchronize_event(void *event) noexcept override;
    Result wait_event(void *stream, void *event) noexcept override;
    Result copy(void *dst, const void *src, size_t size, void *stream) noexcept override;
    Result copy_peer(void *dst, Site to, const void *src, Site from, size_t size,
                     void *stream) noexcept override;
    Result fill(void *dst, uint32_t value, size_t value_bytes, size_t count,
                void *stream) noexcept override;
    Result prefetch(const void *ptr, size_t size, int device, void *stream) noexcept override;
    Result advise(const void *ptr, size_t size, cistern_advice advice,
                  int device) noexcept override;
    Result close() noexcept override;

private:
    struct Import;
    enum class Owner : uint8_t { unknown, driver, caller };

    template <typename Out, typename Value>
    static Result set(Out &out, const Value &value) noexcept {
        out = value;
        return {};
    }

    // The provider's own number stands for its sub-device, if it is on one.
    [[nodiscard]] Device handle_of(int device) const noexcept {
        return device == number_ ? device_ : gpus_[device].device;
    }

    Result choose_device(const cistern_provider_args &args, int &device) noexcept;
    Result read_extensions() noexcept;
    Result check_keys() noexcept;
    Result read_memory(DeviceFacts &facts) noexcept;
    [[nodiscard]] bool has_failed_to_start() const noexcept;
    // For opening alone, when no other thread can overwrite the words.
    [[gnu::format(printf, 3, 4)]] Result refuse(Outcome outcome, const char *format, ...) noexcept;
    // Runs body(a context on the driver). One that was made for it does not outlast it.
    template <typename Body>
    Result with_context(DriverHandle driver, Body body) noexcept;

    // "no WHAT: the injected table lacks ...", with all that these needs and functions lack; null
    // if that is nothing. The words are this thread's last error.
    const char *lack_of(const char *what, std::initializer_list<Need> needs,
                        std::initializer_list<const Entry *> functions = {}) const noexcept;

    Result find_imported_pointers() noexcept;
    [[nodiscard]] bool imports_pointers() const noexcept;
    Result import_pointer(void *ptr, size_t size) noexcept;
    Result map_system_memory(void *ptr, size_t size, uint32_t flags) noexcept;
    Result check_forgets_ranges() noexcept;

    // Makes a new allocation or import ready for use, or else frees it.
    Result adopt(cistern_memory_kind kind, void *ptr, size_t size) noexcept;
    Result release(void *ptr, unsigned policy) noexcept;
    // For memory that nobody else could free.
    Result free_again_if_refused(void *ptr) noexcept;
    Result create_list(bool prefers_copy_engine, void *&stream) noexcept;
    Result ask_for_descriptor(void *base, int &descriptor) noexcept;
    Result make_resident(cistern_memory_kind kind, void *ptr, size_t size, Device device) noexcept;
    Result round_to_pages(size_t &size) noexcept;
    Result share_with_peers(void *ptr, size_t size) noexcept;
    Result classify_among(const Gpus &gpus, const void *ptr, cistern_memory_kind &kind,
                          int &device) noexcept;
    Result classify_in(Context context, const Gpus &gpus, const void *ptr,
                       cistern_memory_kind &kind, int &device) noexcept;
    Result wait_for_list(List list, uint64_t timeout_ns) noexcept;
    Result append_advice(const void *ptr, size_t size, Advice advice, int device) noexcept;

    const cistern_services *services_ = nullptr;
    bool is_injected_ = false;
    ImportedPointers imported_pointers_;
    Gpus gpus_;  // empty in an observer
    int number_ = 0;
    DriverHandle driver_ = nullptr;
    Device device_ = nullptr;
    std::atomic<Context> context_{nullptr};
    bool borrows_context_ = false;

    uint64_t ordinal_ = 0;
    std::optional<bool> resident_;
    unsigned free_policy_ = 0;

    bool has_free_policies_ = false;
    bool maps_system_memory_ = false;
    bool tells_usable_memory_ = false;
    bool has_dma_buf_ = false;
    bool is_shareable_ = false;
    std::atomic<Owner> owner_of_exports_{Owner::unknown};  // of the descriptors that it gives
    Import *imports_ = nullptr;                            // guarded by the lock of allocations_
    size_t largest_allocation_bytes_ = 0;
    size_t page_bytes_ = 0;

    Mappings allocations_;  // device memory that is not pages, for peers that come later
    Signals signals_{*this, context_};
    std::atomic<void *> advice_list_{nullptr};
    std::atomic<bool> has_preferred_host_{false};
    std::array<char, 192> refusal_{};
};

template <typename Body>
Result ZeDriver::with_context(DriverHandle driver, Body body) noexcept {
    Context context = driver == driver_ ? context_.load() : nullptr;
    if (context != nullptr) return body(context);
    CISTERN_GPU_TRY(retain_shared_context(*this, driver, context));
    const Result result = body(context);
    if (!release_shared_context(*this, driver)) (void)release_shared_context(*this, driver);
    return result;
}

}  // namespace cistern::gpu::level_zero
