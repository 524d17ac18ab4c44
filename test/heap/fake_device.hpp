// All that a heap calls, as tables: streams and events with no work behind them, and pages with no
// memory. It knows exactly which work comes before which, so one unordered reuse is enough to fail.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pools/heap/base/config.hpp"

namespace cistern::heap::test {

// For each stream, how many of its steps come before some point.
class Clock {
public:
    void join(const Clock &other);
    [[nodiscard]] bool covers(const Clock &other) const;
    void tick(size_t stream);

private:
    std::vector<uint32_t> steps_;
};

struct FakeStream {
    size_t number;
    uint64_t flags;
    Clock queued{};
    std::deque<Clock> steps{};  // that may not have run
    bool is_destroyed = false;
};

// There is one at a time.
class FakeDevice {
public:
    static constexpr size_t page_bytes = 8 * kibibyte;

    FakeDevice();
    ~FakeDevice();
    FakeDevice(const FakeDevice &) = delete;
    FakeDevice &operator=(const FakeDevice &) = delete;

    // Change these before the call of args.
    std::map<std::string, std::string> keys{{"streams", "checked"},
                                            {"backing", "moving"},
                                            {"slab_limit", "4096"},
                                            {"slack", "20000"},
                                            {"split", "1"}};
    cistern_provider_info info{};
    size_t limit_bytes = SIZE_MAX;
    cistern_pool_args args();

    FakeStream *create_stream(uint64_t flags = 0);
    // Queues one step, and returns what it comes after, itself included.
    static const Clock &queue(FakeStream &stream);
    void run(FakeStream &stream, size_t steps);
    void finish(const Clock &work) { done_.join(work); }
    [[nodiscard]] const Clock &done() const { return done_; }

    // These act on the physical bytes behind an address, in units of 256. The first fails the test
    // if they are another block's, or if work on them may come after `ready`.
    void claim(uintptr_t base, size_t size, const Clock &ready);
    void use(uintptr_t base, size_t size, const Clock &work);
    void unclaim(uintptr_t base, size_t size);

    [[nodiscard]] const cistern_range *range_around(const void *ptr) const;

    size_t held_bytes = 0;
    size_t moved_pages = 0;
    size_t records = 0;
    size_t stream_waits = 0;
    size_t context_fences = 0;
    bool fails_next_record = false;
    bool forbids_borrowing = false;
    std::function<void()> during_host_wait;  // called once, as another thread might run

private:
    struct Unit {
        Clock work;
        bool is_claimed = false;
    };
    using Page = std::vector<Unit>;
    struct Mapping {
        Page *page;
        Clock work{};
    };

    static cistern_services make_services();
    static cistern_stream_ops make_stream_ops();
    static cistern_virtual_memory_ops make_page_ops();
    void visit_units(uintptr_t base, size_t size,
                     const std::function<void(Mapping &, Unit &)> &visit);
    cistern_status create_page(size_t size, cistern_page *page);
    void release_page(cistern_page page);
    void *reserve(size_t size);
    void unmap(void *address);

    const cistern_services services_ = make_services();
    const cistern_stream_ops stream_ops_ = make_stream_ops();
    const cistern_virtual_memory_ops page_ops_ = make_page_ops();
    std::deque<FakeStream> streams_;
    std::deque<Clock> events_;
    Clock done_;
    std::list<Page> pages_;
    std::map<uintptr_t, Mapping> mappings_;
    std::map<uintptr_t, cistern_range> ranges_;
    std::map<void *, std::unique_ptr<void, void (*)(void *)>> bookkeeping_;
    uintptr_t next_address_ = gibibyte;
};

// For a part that is tested alone. It need not give back what it has taken.
class OnFakeDevice : public testing::Test {
protected:
    FakeDevice device;
    const Config config{device.args()};
};

}  // namespace cistern::heap::test

#define ASSERT_OK(call) ASSERT_EQ(call, CISTERN_OK)
