#include "providers/gpu/hip/marks.hpp"

#include <mutex>

#include "providers/gpu/process.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::hip {

// Where each stream has a thread that submits its work, a write stays there until an event flushes
// it, and a wait could get ahead of it in a queue that they share. The other setting has HIP refuse
// to wait for pinned memory. In both cases streams wait for an event that follows the write.
bool Mark::needs_events() noexcept {
    return system::is_windows || has_setting("AMD_DIRECT_DISPATCH", '0') ||
           has_setting("GPU_STREAMOPS_CP_WAIT", '1');
}

bool Mark::is_needed_and_possible(const Functions &hip) noexcept {
    return hip.version() >= release(5, 7) && hip.hipStreamWriteValue64.is_present() &&
           hip.hipStreamWaitValue64.is_present() && hip.hipPointerGetAttribute.is_present() &&
           first_missing(hip.entries, Need::pinned_memory) == nullptr;
}

Result Mark::record(const Functions &hip, Stream stream) noexcept {
    const uint64_t count = recorded_ + 1;
    CISTERN_GPU_TRY(hip.call(hip.hipStreamWriteValue64, stream, &passed_, count, 0U));
    recorded_ = count;
    stream_ = stream;
    return event_ == nullptr ? Result{} : hip.call(hip.hipEventRecord, event_, stream);
}

// A reset of the device may free the page, and ends the work.
Result Mark::synchronize(const Functions &hip) noexcept {
    const uint64_t count = recorded_;
    Result result;
    if (passed_ >= count) return result;
    kit::wait_until([&] {
        uint64_t page_id = 0;
        result = drivers_gone() ? Result{Outcome::exiting} : hip.identify(&passed_, page_id);
        return !result || page_id == 0 || passed_ >= count;
    });
    return result;
}

// HIP gives a handle to a new stream only once the old one's work has run. So under the same handle
// there is nothing to wait for, unless that means another stream on each device or thread.
Result Mark::hold_back(const Functions &hip, Stream waiter) noexcept {
    const bool is_own =
        waiter == stream_ && reinterpret_cast<uintptr_t>(waiter) > per_thread_stream;
    if (is_own || has_passed()) return {};
    if (event_ != nullptr) return hip.call(hip.hipStreamWaitEvent, waiter, event_, 0U);
    return hip.call(hip.hipStreamWaitValue64, waiter, &passed_, recorded_.load(),
                    wait_value_at_least, UINT64_MAX);
}

Result Marks::create(const Functions &hip, Mark *&mark) noexcept {
    CISTERN_GPU_TRY(take_spare(hip, mark));
    if (!Mark::needs_events()) return {};
    const Result result =
        hip.call(hip.hipEventCreateWithFlags, &mark->event_, event_disable_timing);
    if (!result) add_spare(*mark);
    return result;
}

Result Marks::destroy(const Functions &hip, Mark &mark) noexcept {
    if (mark.event_ != nullptr) CISTERN_GPU_TRY(hip.call(hip.hipEventDestroy, mark.event_));
    mark.home_->add_spare(mark);
    return {};
}

void Marks::forget() noexcept {
    const std::lock_guard lock{lock_};
    spare_ = nullptr;
}

// One with a write pending cannot go to another stream, whose write might come first.
Result Marks::take_spare(const Functions &hip, Mark *&mark) noexcept {
    const std::lock_guard lock{lock_};
    Mark **link = &spare_;
    while (*link != nullptr && !(*link)->has_passed()) link = &(*link)->next_spare_;
    if (*link == nullptr) {
        void *memory = nullptr;
        CISTERN_GPU_TRY(hip.alloc_pinned(sizeof(Page), memory));
        for (Mark &fresh : *new (memory) Page) fresh.next_spare_ = std::exchange(*link, &fresh);
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a page is never empty.
    mark = std::exchange(*link, (*link)->next_spare_);
    mark->home_ = this;
    return {};
}

void Marks::add_spare(Mark &mark) noexcept {
    const std::lock_guard lock{lock_};
    mark.event_ = nullptr;
    mark.next_spare_ = std::exchange(spare_, &mark);
}

}  // namespace cistern::gpu::hip
