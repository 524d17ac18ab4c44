// All that a vendor writes: a plain translation to its driver's calls. Policy, checks and wording
// are the shared layer's.
#pragma once

#include <cistern/plugin/plugin.h>

#include <array>
#include <cstdio>

#include "providers/gpu/function.hpp"
#include "providers/gpu/options.hpp"

namespace cistern::gpu {

inline constexpr Result no_user_objects{Outcome::unsupported, 0,
                                        "a way to tell when a graph is gone"};

struct DeviceFacts {
    std::array<char, 256> name{};
    std::array<char, CISTERN_PCI_ADDRESS_BYTES> pci_address{};
    size_t total_bytes = 0;
    bool integrated = false;
    bool managed_memory = false;
    bool concurrent_managed_access = false;  // prefetch and advice need it
    bool managed_migrates = false;
    bool migrates_whole = false;  // see CISTERN_PROVIDER_MIGRATES_WHOLE
    bool virtual_memory = false;
    const char *no_virtual_memory = nullptr;  // why, if it is not for lack of it
    bool shares_pages = false;
    bool dma_buf = false;
    bool aliases_pages = false;  // see CISTERN_PROVIDER_ALIASES_PAGES
    bool equal_pages = false;    // see CISTERN_PROVIDER_EQUAL_PAGES
    bool keeps_exports = false;  // see CISTERN_PROVIDER_KEEPS_EXPORTS
    bool reset_takes_pages = false;
    bool frees_device_memory_gently = false;  // see CISTERN_PROVIDER_GENTLE_FREE
    bool unpinning_waits = false;          // for all work in the context, and it spoils no capture
    bool synchronizing_is_gentle = false;  // synchronize_context spoils none
    bool may_skip_waits = false;           // see CISTERN_STREAM_MAY_SKIP_WAITS

    [[nodiscard]] bool has_gentle_fence() const noexcept {
        return unpinning_waits || synchronizing_is_gentle;
    }

    void set_pci_address(unsigned domain, unsigned bus, unsigned device,
                         unsigned function) noexcept {
        (void)std::snprintf(pci_address.data(), pci_address.size(), "%04x:%02x:%02x.%x", domain,
                            bus & 0xff, device & 0xff, function & 0xf);
    }

    // For the vendors whose attributes give it. ask(attribute, value) is their call.
    template <typename Attribute, typename Ask>
    Result ask_pci_address(Ask ask) noexcept {
        std::array<int, 3> parts{};
        const Result result = ask(Attribute::pci_domain, parts[0])
                                  .then([&] { return ask(Attribute::pci_bus, parts[1]); })
                                  .then([&] { return ask(Attribute::pci_device, parts[2]); });
        if (result) {
            set_pci_address(static_cast<unsigned>(parts[0]), static_cast<unsigned>(parts[1]),
                            static_cast<unsigned>(parts[2]), 0);
        }
        return result.ignoring(Outcome::invalid);
    }
};

// For the same vendors. A driver calls an attribute invalid that is newer than itself.
template <typename Attribute, typename Ask>
Result ask_flag(Ask ask, Attribute attribute, bool &present) noexcept {
    int value = 0;
    const Result result = ask(attribute, value);
    present = result && value != 0;
    return result.ignoring(Outcome::invalid);
}

using Uuid = std::array<unsigned char, 16>;

// One side of a copy between devices.
struct Site {
    void *context;
    int device;
};

// One per provider. Handles are the vendor's own. A context is whatever must be current on a thread
// for calls to reach a device, and is never null; for a vendor that has only a current device, any
// token for that device will do.
class Driver {
public:
    // The first call. It reads the vendor's own keys, and fails with a message if they are bad.
    virtual cistern_status configure(const cistern_provider_args & /*args*/) noexcept {
        return CISTERN_OK;
    }
    // It is filled in before any other call.
    virtual Table table() noexcept = 0;
    // The driver's words for one of its codes, or null.
    virtual const char *explain(int code) noexcept = 0;

    // These create no context.
    virtual Result initialize() noexcept = 0;
    virtual Result count_devices(int &count) noexcept = 0;
    virtual Result current_device(int &device) noexcept = 0;  // the current context's
    // Only with has_device_handles: it takes the setup's context and device and the spec's
    // sub-device, and may change device.
    virtual Result take_handles(const cistern_provider_args & /*args*/, int & /*device*/) noexcept {
        return {};
    }
    // Every later call is about this device.
    virtual Result select_device(int device, DeviceFacts &facts) noexcept = 0;
    virtual Result page_granularity(size_t &bytes) noexcept = 0;
    // Whether one device can reach the memory of another.
    virtual Result can_reach(int accessor, int owner, bool &reaches) noexcept = 0;
    virtual Result device_uuid(int device, Uuid &uuid) noexcept = 0;

    // Why a feature is off, where neither the table nor the facts show it; else null.
    [[nodiscard]] virtual const char *obstacle_to(cistern_feature /*feature*/) const noexcept {
        return nullptr;
    }
    // Why a pool that is left the choice should not map pages; else null. They may leave the device
    // if they can be exported, or the process has another device.
    [[nodiscard]] virtual const char *why_plain(const cistern_services & /*services*/,
                                                bool /*may_leave_device*/) const noexcept {
        return nullptr;
    }
    // Why no page may be replaced by another at its address; else null.
    [[nodiscard]] virtual const char *why_pages_must_stay() const noexcept { return nullptr; }
    // Lets go of what the driver object made for itself, before the context goes. It may be tried
    // twice, and may follow a failure to open.
    virtual Result close() noexcept { return {}; }

    // An observer calls these two alone, with nothing before them. If the program has not started
    // the driver, classify says Outcome::not_initialized rather than start it, where it can.
    // The caller has set kind to CISTERN_MEMORY_UNKNOWN, and device to -1.
    virtual Result classify(const void *ptr, cistern_memory_kind &kind, int &device) noexcept = 0;
    // Null if the answers hold for the whole driver.
    virtual const void *scope() noexcept { return nullptr; }

    virtual Result retain_context(void *&context) noexcept = 0;
    virtual Result release_context() noexcept = 0;
    // A number that a reset of the device changes for good; Outcome::reset will do too. It is the
    // same for ever if the driver cannot tell. It needs no current context, harms no capture, and
    // must be quick: see cistern_provider_ops::check_reset. The context is one that was retained,
    // or that of a stream.
    virtual Result context_id(void * /*context*/, uint64_t & /*id*/) noexcept { return {}; }
    // Whether an allocation or a registration from before a reset must still be given back.
    virtual bool outlived_reset(void * /*ptr*/) noexcept { return false; }
    virtual Result current_context(void *&context) noexcept = 0;
    virtual Result enter_context(void *context) noexcept = 0;
    virtual Result leave_context(void *previous) noexcept = 0;
    // Swaps this thread's capture mode with mode.
    virtual Result exchange_capture_mode(unsigned &mode) noexcept = 0;

    // Outcome::unsupported if the driver cannot tell.
    virtual Result free_bytes(size_t &bytes) noexcept = 0;
    virtual Result alloc(cistern_memory_kind kind, size_t size, void *&ptr) noexcept = 0;
    virtual Result free(cistern_memory_kind kind, void *ptr) noexcept = 0;

    // hint may be null, and the driver may choose another place.
    virtual Result reserve(void *hint, size_t size, void *&base) noexcept = 0;
    virtual Result unreserve(void *base, size_t size) noexcept = 0;
    virtual Result create_page(size_t size, cistern_page &page) noexcept = 0;
    virtual Result release_page(cistern_page page) noexcept = 0;
    virtual Result map(void *address, cistern_page page, size_t size) noexcept = 0;
    // To this device, and then to each peer.
    virtual Result grant_access(void *address, size_t size, int device) noexcept = 0;
    virtual Result unmap(void *address, size_t size) noexcept = 0;

    // For plain allocations, present and future. What it holds, release_peer lets go of. The access
    // stays, since the rest of the process may have come to rely on it.
    virtual Result enable_peer(int peer, void *own_context) noexcept = 0;
    virtual Result release_peer(int /*peer*/) noexcept { return {}; }

    // Before any memory is taken: all device memory is to be exportable.
    virtual void make_shareable() noexcept {}
    // Tickets are as in cistern_sharing_ops. Allocations are plain ones of device memory.
    virtual Result find_allocation(void *ptr, void *&base, size_t &size) noexcept = 0;
    virtual Result export_allocation(void *base, cistern_ticket &ticket) noexcept = 0;
    virtual Result open_allocation(const cistern_ticket &ticket, void *&base) noexcept = 0;
    virtual Result close_allocation(void *base) noexcept = 0;
    // Exports the allocation that ptr is in, and says where in it ptr is.
    Result export_around(void *ptr, cistern_ticket &ticket) noexcept {
        void *base = nullptr;
        CISTERN_GPU_TRY(find_allocation(ptr, base, ticket.size));
        ticket.offset = static_cast<size_t>(static_cast<char *>(ptr) - static_cast<char *>(base));
        return export_allocation(base, ticket);
    }
    // Only with shares_pages.
    virtual Result export_page(cistern_page /*page*/, int & /*descriptor*/) noexcept {
        return {Outcome::unsupported};
    }
    virtual Result import_page(int /*descriptor*/, cistern_page & /*page*/) noexcept {
        return {Outcome::unsupported};
    }
    // Only with dma_buf.
    virtual Result export_dma_buf(void *ptr, size_t size, cistern_ticket &ticket) noexcept = 0;

    // device may be CISTERN_DEVICE_HOST.
    virtual Result prefetch(const void *ptr, size_t size, int device, void *stream) noexcept = 0;
    virtual Result advise(const void *ptr, size_t size, cistern_advice advice,
                          int device) noexcept = 0;
    virtual Result pin(void *ptr, size_t size) noexcept = 0;
    // For a fence: nobody else knows the page, and it is unpinned at once.
    virtual Result pin_own_page(void *page) noexcept { return pin(page, 1); }
    virtual Result unpin(void *ptr) noexcept = 0;

    virtual Result create_stream(void *&stream) noexcept = 0;
    // See create_stream in cistern_transfer_ops.
    virtual Result create_transfer_stream(void *&stream) noexcept { return create_stream(stream); }
    virtual Result destroy_stream(void *stream) noexcept = 0;
    virtual Result stream_context(void *stream, void *&context) noexcept = 0;
    // Outcome::capturing if work on the stream would land in a graph or spoil one. Asking does not.
    virtual Result check_capture(void *stream) noexcept = 0;
    // id is 0 outside a capture, and in a spoiled one. See cistern_capture_ops.
    virtual Result describe_capture(void * /*stream*/, uint64_t & /*id*/,
                                    void *& /*graph*/) noexcept {
        return {Outcome::unsupported};
    }
    // A user object calls gone(data) when its last reference goes; the caller has the first. It is
    // Outcome::unsupported unless a graph's executables and launches hold what the graph does.
    virtual Result create_user_object(void (* /*gone*/)(void *), void * /*data*/,
                                      void *& /*object*/) noexcept {
        return no_user_objects;
    }
    virtual Result share_user_object(void * /*object*/, void * /*graph*/) noexcept {
        return no_user_objects;
    }
    virtual Result release_user_object(void * /*object*/) noexcept { return no_user_objects; }
    // Whether asking about an event last recorded on the stream, which may be gone, would now spoil
    // a capture.
    virtual bool hides_events(void * /*stream*/) noexcept { return false; }
    // Outcome::unsupported if the driver has no ids. One is reused only once its stream's work has
    // run.
    virtual Result stream_id(void *stream, uint64_t &id) noexcept = 0;
    virtual Result query_stream(void *stream) noexcept = 0;
    virtual Result synchronize_stream(void *stream) noexcept = 0;
    virtual Result synchronize_context() noexcept = 0;
    // Only with DeviceFacts::unpinning_waits.
    virtual Result queue_host_call(void * /*stream*/, void (* /*call*/)(void *),
                                   void * /*data*/) noexcept {
        return {Outcome::unsupported};
    }

    virtual Result create_event(void *stream, void *&event) noexcept = 0;
    virtual Result destroy_event(void *event) noexcept = 0;
    virtual Result record_event(void *event, void *stream) noexcept = 0;
    // Puts it behind all work in the context. Only a driver that has no captures may offer this.
    virtual Result record_context(void * /*event*/) noexcept { return {Outcome::unsupported}; }
    virtual Result query_event(void *event) noexcept = 0;
    virtual Result synchronize_event(void *event) noexcept = 0;
    virtual Result wait_event(void *stream, void *event) noexcept = 0;

    virtual Result copy(void *dst, const void *src, size_t size, void *stream) noexcept = 0;
    // Outcome::unsupported if it would have to go through the host and the driver will not.
    virtual Result copy_peer(void *dst, Site to, const void *src, Site from, size_t size,
                             void *stream) noexcept = 0;
    // Repeats a value of 1, 2 or 4 bytes.
    virtual Result fill(void *dst, uint32_t value, size_t value_bytes, size_t count,
                        void *stream) noexcept = 0;

protected:
    // A closed driver owns nothing, so its memory goes back with no destructor call.
    ~Driver() = default;
};

struct Vendor {
    const char *title;                     // for messages: "CUDA"
    std::span<const char *const> sonames;  // newest first
    const char *remedy;                    // for a machine with no driver: "install ..."
    const char *visibility_variable;       // the one that hides devices

    size_t alignment_bytes;       // of every allocation
    size_t granularity_bytes;     // where the driver cannot be asked
    uintptr_t legacy_stream = 0;  // the same stream as null
    uintptr_t per_thread_stream = 0;
    unsigned relaxed_capture_mode = 0;

    size_t driver_bytes;
    Driver *(*construct_driver)(void *memory);

    cistern_sharing_info sharing;

    std::span<const cistern_option> options = gpu::options;  // see with_common_options
    bool has_device_handles = false;  // and sub-devices; a context then names no device
    bool has_default_streams = true;
    uint64_t stream_flags = 0;        // of every stream but the legacy one
    size_t device_spacing_bytes = 0;  // between blocks of device memory, if more than the usual
    bool has_resets = true;
    uint64_t provider_flags = 0;  // that hold for all its devices

    [[nodiscard]] constexpr bool has_private_pages() const noexcept {
        return (provider_flags & CISTERN_PROVIDER_PRIVATE_PAGES) != 0;
    }
};

}  // namespace cistern::gpu
