// What the provider has in place of events. Asked about an event, HIP from 5.7 reads the stream
// that it was recorded on, even one that has been destroyed, and up to 7.2.0 spoils that stream's
// capture. A mark is a counter in pinned memory that the stream writes, so HIP is never asked.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "providers/gpu/hip/functions.hpp"

namespace cistern::gpu::hip {

class Marks;

// Its counts only rise, through all its owners, so a stream that still waits for an old one is not
// held back.
class Mark {
public:
    static bool is_needed_and_possible(const Functions &hip) noexcept;
    static bool needs_events() noexcept;

    // One owner's records are all on one stream, and one at a time.
    Result record(const Functions &hip, Stream stream) noexcept;
    [[nodiscard]] bool has_passed() const noexcept { return passed_ >= recorded_; }
    Result synchronize(const Functions &hip) noexcept;
    Result hold_back(const Functions &hip, Stream waiter) noexcept;

private:
    friend class Marks;

    std::atomic<uint64_t> passed_{0};  // the device writes it
    std::atomic<uint64_t> recorded_{0};
    std::atomic<Stream> stream_{nullptr};  // of the last record, and only ever compared
    Event event_ = nullptr;                // see needs_events
    Marks *home_ = nullptr;
    Mark *next_spare_ = nullptr;
};

// Its pinned memory never goes back, since freeing that waits for all work on the device.
class Marks {
public:
    using Page = std::array<Mark, 4096 / sizeof(Mark)>;

    Result create(const Functions &hip, Mark *&mark) noexcept;
    static Result destroy(const Functions &hip, Mark &mark) noexcept;
    // After a reset of the device, which may have freed the pages.
    void forget() noexcept;

private:
    Result take_spare(const Functions &hip, Mark *&mark) noexcept;
    void add_spare(Mark &mark) noexcept;

    kit::Lock lock_;
    Mark *spare_ = nullptr;
};

}  // namespace cistern::gpu::hip
