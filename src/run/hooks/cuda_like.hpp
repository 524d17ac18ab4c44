// The hooks that CUDA and HIP share. Driver has the vendor's side of them.
#pragma once

#include <thread>

#include "providers/gpu/cuda_like.hpp"
#include "src/run/hooks/blocks.hpp"
#include "src/run/hooks/gate.hpp"

namespace cistern::run {

template <typename Driver>
class CudaLike {
public:
    using Status = typename Driver::Status;
    using Stream = gpu::cuda_like::Stream;

    static Status allocate(void **ptr, size_t size, bool is_pinned) {
        Driver &driver = the<Driver>();
        const Site site{Driver::vendor, ptr == nullptr || size == 0 ? nullptr : driver.current(),
                        nullptr, is_pinned};
        if (site.context == nullptr) return driver_says<Status>();
        void *block = nullptr;
        const Outcome outcome = the<Blocks>().allocate(
            site, [&] { return driver.recipe(site); }, size, Driver::alignment_bytes, block);
        if (outcome == Outcome::done) *ptr = block;
        return status_of(outcome);
    }

    static Status allocate_on_device(void **ptr, size_t size) { return allocate(ptr, size, false); }
    static Status allocate_on_host(void **ptr, size_t size) { return allocate(ptr, size, true); }

    // The pool's memory is portable and mapped, and has no other flag.
    static Status allocate_with_flags(void **ptr, size_t size, unsigned flags) {
        constexpr unsigned portable_and_mapped = 3;
        return (flags & ~portable_and_mapped) == 0 ? allocate(ptr, size, true)
                                                   : static_cast<Status>(pass_on_with_room());
    }

    // Programs count on a free to wait for the device.
    template <bool takes_device_memory, bool takes_pinned_memory>
    static Status free(void *ptr) {
        std::optional<Block> block;
        Outcome outcome = the<Blocks>().to_free(ptr, block);
        if (outcome == Outcome::done &&
            !(block->place->site().is_pinned ? takes_pinned_memory : takes_device_memory))
            outcome = Outcome::invalid;
        if (outcome != Outcome::done) return status_of(outcome);
        if (const Status waited = wait_for_users(block->place->site()); waited != Status::success)
            return waited;
        outcome = the<Blocks>().free(*block);
        if (!the<Gate>().has_captures()) block->place->shed();
        return status_of(outcome);
    }

    static Status free_on_stream(void *ptr, Stream given) {
        std::optional<Block> block;
        const Outcome outcome = the<Blocks>().to_free(ptr, block);
        if (outcome != Outcome::done) return status_of(outcome);
        Driver &driver = the<Driver>();
        Stream stream = meant_by(given);
        if (driver.is_capturing(stream)) return status_of(Outcome::invalid);
        // To a pool, the default streams are those of its own context.
        if (driver.current() == block->place->site().context)
            return status_of(the<Blocks>().free(*block, stream));
        const Status waited = driver.synchronize_stream(stream);
        return waited == Status::success ? status_of(the<Blocks>().free(*block)) : waited;
    }

    // A wait for a whole context would spoil a capture. The driver's own free waits as well, and
    // fails in just the captures in which the program's would have.
    static Status wait_for_users(const Site &site) {
        Driver &driver = the<Driver>();
        const auto wait_for = [&] { return driver.synchronize(); };
        const auto free_a_crumb = [&] {
            void *crumb = nullptr;
            const Status status = driver.allocate(crumb, 256);
            if (status == Status::success) return driver.free(crumb);
            const bool has_pinned = status == Status::out_of_memory &&
                                    driver.allocate_pinned(crumb, 256) == Status::success;
            return has_pinned ? driver.free_pinned(crumb) : status;
        };
        void *current = driver.current();
        for (void *context : the<Blocks>().users_of(site, current)) {
            const auto wait = [&] {
                const std::optional<Status> waited = the<Gate>().unless_capturing(wait_for);
                return waited ? *waited : free_a_crumb();
            };
            const Status status = context == current ? wait() : driver.in_context(context, wait);
            if (status != Status::success && context == site.context) return status;
        }
        return Status::success;
    }

    // The pages of a pool would outlive the context, and go without waiting for its work.
    static void end_context(void *context) {
        if (context == nullptr) return;
        Driver &driver = the<Driver>();
        end_captures(context);
        if (the<Blocks>().place_if_open({Driver::vendor, context, nullptr, false}) != nullptr)
            (void)driver.in_context(context, [&] { return driver.synchronize(); });
        the<Blocks>().end_context(Driver::vendor, context);
    }

    static Status tell_memory(size_t *free_bytes, size_t *total_bytes) {
        size_t free = 0;
        size_t total = 0;
        Driver &driver = the<Driver>();
        if (const Status status = driver.memory(free, total); status != Status::success)
            return status;
        const auto place =
            the<Blocks>().place_if_open({Driver::vendor, driver.current(), nullptr, false});
        const size_t spare = place == nullptr ? 0 : the<Blocks>().spare_bytes(*place);
        const size_t held = place == nullptr ? 0 : cistern_pool_held_bytes(place->pool());
        total = keys().cap_bytes(total);
        if (keys().has("limit")) free = std::min(free, total - std::min(total, held));
        if (free_bytes != nullptr) *free_bytes = std::min(free + spare, total);
        if (total_bytes != nullptr) *total_bytes = total;
        return Status::success;
    }

    static Status tell_total(size_t *bytes) {
        const auto status = driver_says<Status>();
        if (status == Status::success) *bytes = keys().cap_bytes(*bytes);
        return status;
    }

    static Status begin_capture(Stream stream) {
        void *context = the<Driver>().current();
        the<Gate>().open_capture();
        const auto status = driver_says<Status>();
        const std::lock_guard lock{the<Origins>().mutex};
        if (status != Status::success ||
            !the<Origins>().contexts.emplace(origin_of(stream), context).second)
            the<Gate>().close_capture();
        return status;
    }

    // A spoiled capture ends with an error.
    static Status end_capture(Stream stream) {
        const auto status = driver_says<Status>();
        if (status == Status::success || !the<Driver>().is_capturing(meant_by(stream)))
            end_capture_on(stream);
        return status;
    }

    static Status destroy_stream(Stream stream) {
        const auto status = driver_says<Status>();
        if (status == Status::success) end_capture_on(stream);
        return status;
    }

    static void end_captures(void *context) {
        end_captures_if([context](const auto &each) { return each.second == context; });
    }

    // A failure is the driver's own, for a call that must fail, since HIP remembers the last.
    static Status status_of(Outcome outcome) {
        void *none = nullptr;
        switch (outcome) {
            case Outcome::done:
                return Status::success;
            case Outcome::not_ours:
                return driver_says<Status>();
            case Outcome::no_room:
                if (Driver::vendor == Vendor::hip) (void)the<Driver>().allocate(none, SIZE_MAX / 2);
                return Status::out_of_memory;
            case Outcome::invalid:
                if (Driver::vendor == Vendor::hip) (void)the<Driver>().free(&none);
                return Status::invalid_value;
            default:
                return Status::unknown;
        }
    }

private:
    // A stream on which a capture has begun. Each thread's own has the same handle.
    using Origin = std::pair<Stream, std::thread::id>;

    struct Origins {
        std::mutex mutex;
        std::map<Origin, void *> contexts;
    };

    static Origin origin_of(Stream given) {
        Stream stream = meant_by(given);
        const bool is_threads_own =
            reinterpret_cast<uintptr_t>(stream) == gpu::cuda_like::per_thread_stream;
        return {stream, is_threads_own ? std::this_thread::get_id() : std::thread::id{}};
    }

    template <typename IsEnded>
    static void end_captures_if(IsEnded is_ended) {
        const std::lock_guard lock{the<Origins>().mutex};
        for (size_t count = std::erase_if(the<Origins>().contexts, is_ended); count != 0; --count)
            the<Gate>().close_capture();
    }

    static void end_capture_on(Stream stream) {
        end_captures_if(
            [origin = origin_of(stream)](const auto &each) { return each.first == origin; });
    }

    static Stream meant_by(Stream stream) {
        const std::string_view name = facts_of(symbol_in_hand()).name;
        const bool is_per_thread =
            stream == nullptr && (name.ends_with("_ptsz") || name.ends_with("_spt"));
        return is_per_thread ? reinterpret_cast<Stream>(gpu::cuda_like::per_thread_stream) : stream;
    }
};

}  // namespace cistern::run
