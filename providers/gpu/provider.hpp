// One memory kind of one device, and the frame around every driver call made for it.
#pragma once

#include "providers/gpu/library.hpp"
#include "providers/gpu/mappings.hpp"
#include "providers/gpu/process.hpp"
#include "src/support/immovable.hpp"

namespace cistern::gpu {

// What fence.hpp keeps for a provider.
struct FenceHistory {
    std::atomic<bool> has_seen_unpinning_wait{false};
    std::atomic<uint64_t> begun{0};
    std::atomic<uint64_t> redeemed{0};
};

// What an op is doing, which decides how its failure reads.
struct Action {
    enum class Kind {
        needs_driver,  // it fails once the driver is gone
        takes_memory,  // the same, and a failure says what is free
        takes_addresses,
        joins_captures,  // as needs_driver, and its stream may be in a capture
        can_lapse,       // once the driver is gone, nothing is left to release or to wait for
        orders_work,     // the same, but after a reset there may be new work, so it then fails
    };

    Kind kind;
    const char *what;  // follows "cannot"
    size_t bytes = 0;  // follows what, unless 0
};

inline constexpr Result no_default_stream =
    because(Outcome::invalid,
            "the stream is NULL, and this driver has no default stream; pass one of your own, or "
            "one from cistern_stream_create");

class Provider : support::Immovable {
public:
    Provider(const Vendor &vendor, const cistern_services &services, Driver &driver) noexcept
        : vendor_(vendor), services_(services), driver_(driver) {}
    ~Provider();

    // Finds and starts the driver, and checks the device. It creates no context.
    cistern_status open(const cistern_provider_args &args) noexcept;
    void describe(cistern_provider_info &info) const noexcept;
    // CISTERN_OK, or CISTERN_UNSUPPORTED with the reason.
    cistern_status supports(cistern_feature feature) const noexcept;

    [[nodiscard]] const Vendor &vendor() const noexcept { return vendor_; }
    [[nodiscard]] const cistern_services &services() const noexcept { return services_; }
    [[nodiscard]] Driver &driver() const noexcept { return driver_; }
    [[nodiscard]] cistern_memory_kind kind() const noexcept { return kind_; }

    [[nodiscard]] bool is_shareable() const noexcept { return is_shareable_; }
    [[nodiscard]] int device() const noexcept { return device_; }
    [[nodiscard]] int device_count() const noexcept { return device_count_; }
    [[nodiscard]] Mappings &mappings() noexcept { return mappings_; }
    [[nodiscard]] FenceHistory &fences() noexcept { return fences_; }
    [[nodiscard]] const DeviceFacts &facts() const noexcept { return facts_; }

    // Whether it is the host's capacity that bounds this kind of memory.
    [[nodiscard]] bool draws_on_host() const noexcept {
        return kind_ == CISTERN_MEMORY_PINNED ||
               (kind_ == CISTERN_MEMORY_MANAGED && facts_.integrated);
    }

    // An address that tells one driver from another.
    [[nodiscard]] auto driver_identity() const noexcept { return driver_.table().front()->address; }
    // Call it once the driver is known to be running.
    void watch_driver() noexcept;

    [[nodiscard]] bool is_legacy(void *stream) const noexcept {
        return stream == nullptr || reinterpret_cast<uintptr_t>(stream) == vendor_.legacy_stream;
    }

    [[nodiscard]] bool is_per_thread(void *stream) const noexcept {
        return reinterpret_cast<uintptr_t>(stream) == vendor_.per_thread_stream;
    }

    // Every driver call is made inside the body of a run, which returns a Result.
    template <typename Body>
    cistern_status run(const Action &action, Body body) noexcept {
        return run_despite_reset(action, [&] { return check_own_context().then(body); });
    }

    // For calls that name nothing which a reset takes.
    template <typename Body>
    cistern_status run_despite_reset(const Action &action, Body body) noexcept {
        const Admission admission{generation_};
        const Result result = admission.result().then(body);
        return result ? CISTERN_OK : report(action, result);
    }

    // The usual frame: the provider's context, and no capture disturbed.
    template <typename Body>
    cistern_status run_on_device(const Action &action, Body body) noexcept {
        return run(action, [&] { return on_device(body); });
    }

    // The same for giving back memory that a reset may have left.
    template <typename Body>
    cistern_status run_on_memory(const Action &action, void *ptr, Body body) noexcept {
        return run_despite_reset(action, [&] {
            Result checked = check_own_context();
            if (checked.outcome == Outcome::reset && driver_.outlived_reset(ptr)) checked = {};
            return checked.then([&] { return on_device(body); });
        });
    }

    // The same for giving back pages, which outlive a reset.
    template <typename Body>
    cistern_status run_on_pages(const Action &action, Body body) noexcept {
        return run_despite_reset(action, [&] { return on_device(body); });
    }

    // The same in the stream's context, unless that would touch a capture.
    template <typename Body>
    cistern_status run_on_stream(const Action &action, void *stream, Body body) noexcept {
        const bool may_be_captured =
            action.kind == Action::Kind::joins_captures && !is_legacy(stream);
        return run(action, [&] {
            void *context = nullptr;
            CISTERN_GPU_TRY(context_of(stream, context));
            return in_context(context, [&] {
                if (!may_be_captured) CISTERN_GPU_TRY(driver_.check_capture(stream));
                return relaxed(body);
            });
        });
    }

    // The default handles mean the streams of the provider's context.
    Result context_of(void *stream, void *&context) noexcept;

    // The caller's own, or else the primary context, which the first call retains.
    Result own_context(void *&context) noexcept;
    [[nodiscard]] bool is_own_context(void *context) const noexcept { return context == context_; }

    // Outcome::reset unless the context still has that id, or the one that it had when first used.
    Result check_context(void *context, uint64_t id) noexcept {
        uint64_t now = 0;
        CISTERN_GPU_TRY(driver_.context_id(context, now));
        return {now == id ? Outcome::ok : Outcome::reset};
    }
    Result check_own_context() noexcept {
        void *context = context_.load(std::memory_order_acquire);
        if (context == nullptr) return {};
        return check_context(context, context_id_.load(std::memory_order_relaxed));
    }

    template <typename Body>
    Result in_context(void *context, Body body) noexcept {
        void *previous = nullptr;
        CISTERN_GPU_TRY(driver_.current_context(previous));
        if (previous == context) return body();
        CISTERN_GPU_TRY(driver_.enter_context(context));
        const Result result = body();
        insist([&] { return driver_.leave_context(previous); });
        return result;
    }

    template <typename Body>
    Result in_own_context(Body body) noexcept {
        void *context = nullptr;
        return own_context(context).then([&] { return in_context(context, body); });
    }

    // For calls that need no context on most drivers.
    template <typename Body>
    Result in_context_if_asked(Body body) noexcept {
        const Result result = body();
        return result.outcome == Outcome::no_context ? in_own_context(body) : result;
    }

    // For calls that would otherwise spoil a capture on any thread.
    template <typename Body>
    Result relaxed(Body body) noexcept {
        unsigned mode = vendor_.relaxed_capture_mode;
        CISTERN_GPU_TRY(driver_.exchange_capture_mode(mode));
        const Result result = body();
        insist([&] { return driver_.exchange_capture_mode(mode); });
        return result;
    }

    // For a call whose failure nobody could act on: it is tried twice, and then logged.
    template <typename Call>
    void insist(Call call) noexcept {
        if (drivers_gone() || call()) return;
        if (const Result second = call(); !second) warn(second);
    }

private:
    template <typename Body>
    Result on_device(Body body) noexcept {
        return in_own_context([&] { return relaxed(body); });
    }

    Result remember_id_of(void *context) noexcept;
    cistern_status start_driver() noexcept;
    cistern_status choose_device(const cistern_provider_args &args) noexcept;
    cistern_status follow_current_device() noexcept;
    cistern_status choose_kind(const cistern_provider_args &args) noexcept;
    cistern_status choose_shareable_kind() noexcept;
    cistern_status choose_default_kind() noexcept;
    cistern_status try_managed_memory() noexcept;
    cistern_status check_managed_memory() const noexcept;
    cistern_status supports_hints() const noexcept;
    cistern_status require(Need need, const char *what) const noexcept;

    [[gnu::cold]] cistern_status report(const Action &action, Result result) noexcept;
    [[gnu::cold]] void warn(Result result) noexcept;

    const Vendor &vendor_;
    const cistern_services &services_;
    Driver &driver_;
    const unsigned generation_ = process_generation();
    std::atomic<void *> context_{nullptr};
    std::atomic<uint64_t> context_id_{0};  // set before it
    bool context_borrowed_ = false;
    bool is_shareable_ = false;
    cistern_memory_kind kind_ = CISTERN_MEMORY_DEVICE;
    int device_ = 0;
    int device_count_ = 0;
    size_t granularity_bytes_ = 0;
    Library library_;
    std::atomic<bool> is_watched_{false};
    DeviceFacts facts_;
    Mappings mappings_;
    FenceHistory fences_;
};

}  // namespace cistern::gpu
