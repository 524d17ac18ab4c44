// The whole heap under seeded random calls. The device judges each block that it gives.
#include "pools/heap/heap.hpp"

#include <random>

#include "pools/heap/fast_path.hpp"
#include "test/heap/fake_device.hpp"

namespace cistern::heap::test {
namespace {

class Program {
public:
    Program(FakeDevice &device, uint64_t seed)
        : device_{device},
          random_{seed},
          heap_{kit::create<Heap>(*device.args().services, device.args())},
          streams_{device.create_stream(CISTERN_STREAM_PERMANENT), device.create_stream(),
                   device.create_stream(), device.create_stream()},
          threads_{heap_->attach(), heap_->attach(), nullptr} {}

    void step() {
        const size_t draw = below(100);
        if (blocks_.empty() || (draw < 38 && blocks_.size() < 60)) return alloc();
        if (draw < 72) return free(below(blocks_.size()));
        if (draw < 80) return use_on_another_stream();
        if (draw < 96) return device_.run(*any_stream(), 1 + below(6));
        if (draw < 97) return below(2) == 0 ? churn() : churn_large();
        if (draw < 98) return static_cast<void>(replace_stream());
        if (below(4) == 0) {
            ASSERT_OK(heap_->trim(below(device_.held_bytes + 1)));
        }
        ASSERT_STREQ(heap_->check_invariants(), nullptr);
    }

    // It makes the pool large enough for large frees to skip their records.
    void add_ballast(size_t size) { ASSERT_OK(heap_->alloc(nullptr, size, unit_bytes, &ballast_)); }

    void finish() {
        if (ballast_ != nullptr) {
            ASSERT_OK(heap_->free(nullptr, device_.range_around(ballast_), ballast_));
        }
        while (!blocks_.empty()) free(0);
        ASSERT_STREQ(heap_->check_invariants(), nullptr);
        ASSERT_OK(heap_->trim(0));
        EXPECT_EQ(device_.held_bytes, 0U);
        heap_->destroy();
    }

private:
    struct Live {
        uintptr_t base;
        size_t size;
        FakeStream *stream;  // null if it was allocated on none
        Clock ready{};
        Clock own_work{};  // that is not on a recorded stream
    };

    size_t below(size_t bound) { return random_() % bound; }
    FakeStream *any_stream() { return streams_.at(below(streams_.size())); }
    void *any_thread() { return threads_.at(below(threads_.size())); }

    // As the entry points do, it tries the fast path first.
    bool alloc(void *thread, size_t size, FakeStream *stream) {
        void *ptr = nullptr;
        const bool is_cached =
            thread != nullptr && (stream == nullptr ? try_alloc_small(thread, size - 1, ptr)
                                                    : try_alloc_on(thread, size - 1, stream, ptr));
        if (!is_cached) {
            const cistern_status status =
                stream == nullptr ? heap_->alloc(thread, size, unit_bytes, &ptr)
                                  : heap_->alloc_async(thread, size, unit_bytes, stream, &ptr);
            if (status == CISTERN_OUT_OF_MEMORY) return false;
            EXPECT_EQ(status, CISTERN_OK);
        }
        Live &block = blocks_.emplace_back(Live{reinterpret_cast<uintptr_t>(ptr), size, stream});
        if (stream != nullptr) block.ready = stream->queued;
        device_.claim(block.base, size, block.ready);
        // One that is never used still has the work of its last owner to pass on.
        if (stream != nullptr && below(4) != 0)
            device_.use(block.base, size, block.own_work = FakeDevice::queue(*stream));
        return true;
    }

    void alloc() {
        const size_t most_units = std::array<size_t, 4>{4, 16, 128, 512}.at(below(4));
        alloc(any_thread(), (1 + below(most_units)) * unit_bytes,
              below(5) == 0 ? nullptr : any_stream());
    }

    void free(size_t index, void *thread, FakeStream *stream) {
        const Live block = blocks_.at(index);
        blocks_.erase(blocks_.begin() + static_cast<ptrdiff_t>(index));
        void *ptr = reinterpret_cast<void *>(block.base);
        const cistern_range *range = device_.range_around(ptr);
        device_.unclaim(block.base, block.size);
        if (stream == nullptr) {
            device_.finish(block.own_work);
            if (thread != nullptr && (try_free_small(thread, range->cookie, ptr) ||
                                      try_free_large(thread, range->cookie, ptr)))
                return;
            ASSERT_OK(heap_->free(thread, range, ptr));
        } else {
            stream->queued.join(block.own_work);
            if (thread != nullptr && try_free_on(thread, range->cookie, ptr, stream)) return;
            ASSERT_OK(heap_->free_async(thread, range, ptr, stream));
        }
    }

    void free(size_t index) {
        FakeStream *stream = below(4) == 0 ? any_stream() : blocks_.at(index).stream;
        free(index, any_thread(), below(8) == 0 ? nullptr : stream);
    }

    void use_on_another_stream() {
        const Live &block = blocks_.at(below(blocks_.size()));
        FakeStream *stream = any_stream();
        void *ptr = reinterpret_cast<void *>(block.base);
        ASSERT_OK(heap_->record_stream(device_.range_around(ptr), ptr, stream));
        stream->queued.join(block.ready);
        device_.use(block.base, block.size, FakeDevice::queue(*stream));
    }

    // Enough small frees on one stream that they begin to skip their records.
    void churn() {
        FakeStream *stream = any_stream();
        for (int round = 0; round < 80 && alloc(threads_.front(), unit_bytes, stream); ++round)
            free(blocks_.size() - 1, threads_.front(), stream);
    }

    // The same with large ones, some of which stay, on a stream that no other has taken from.
    void churn_large() {
        FakeStream *stream = replace_stream();
        const size_t first = blocks_.size();
        for (int round = 0;
             round < 150 && alloc(threads_.front(), (17 + below(16)) * unit_bytes, stream);
             ++round) {
            if (blocks_.size() - first > 4)
                free(first + below(blocks_.size() - first), threads_.front(), stream);
        }
        if (ballast_ == nullptr) return;
        // Another stream then takes all that it can.
        FakeStream *other = any_stream();
        const size_t kept = blocks_.size();
        for (const size_t held_bytes = device_.held_bytes;
             device_.held_bytes == held_bytes && alloc(nullptr, 17 * unit_bytes, other);) {
        }
        while (blocks_.size() > kept) free(kept, nullptr, other);
    }

    FakeStream *replace_stream() {
        FakeStream *&stream = streams_.at(1 + below(streams_.size() - 1));
        if (device_.keys.at("streams") == "declared" || below(2) == 0) {
            EXPECT_EQ(heap_->release_stream(stream), CISTERN_OK);
        }
        for (Live &block : blocks_) {
            if (block.stream == stream) block.stream = nullptr;
        }
        std::exchange(stream, device_.create_stream())->is_destroyed = true;
        return stream;
    }

    FakeDevice &device_;
    std::mt19937_64 random_;
    Heap *heap_;
    std::array<FakeStream *, 4> streams_;
    std::array<void *, 3> threads_;
    std::vector<Live> blocks_;
    void *ballast_ = nullptr;
};

TEST(AFullHeap, GivesAnotherLanesSlotOnlyAfterEachFreeThereHasPassed) {
    FakeDevice device;
    device.limit_bytes = FakeDevice::page_bytes;
    Heap heap{device.args()};
    FakeStream *stream = device.create_stream();
    std::vector<void *> blocks;
    for (void *ptr = nullptr;
         heap.alloc_async(nullptr, unit_bytes, unit_bytes, stream, &ptr) == CISTERN_OK;)
        blocks.push_back(ptr);
    for (void *freed : {blocks.front(), blocks.back()}) {
        const Clock work = FakeDevice::queue(*stream);
        ASSERT_OK(heap.free_async(nullptr, device.range_around(freed), freed, stream));
        void *ptr = nullptr;
        ASSERT_OK(heap.alloc(nullptr, unit_bytes, unit_bytes, &ptr));
        EXPECT_EQ(ptr, freed);
        EXPECT_TRUE(device.done().covers(work));
    }
}

// The keys streams and backing; "shedding" is moving where a page cannot be mapped twice.
class EveryReuse : public testing::TestWithParam<std::tuple<const char *, std::string>> {};

TEST_P(EveryReuse, ComesAfterAllWorkOnItsBytesAndSharesNone) {
    const auto &[streams, backing] = GetParam();
    size_t moved_pages = 0;
    for (uint64_t seed = 1; seed <= 6; ++seed) {
        FakeDevice device;
        device.keys["streams"] = streams;
        device.keys["backing"] = backing == "native" ? backing : "moving";
        if (backing == "shedding") device.info.flags &= ~CISTERN_PROVIDER_ALIASES_PAGES;
        if (seed % 3 == 0) device.keys["idle_limit"] = "131072";
        device.limit_bytes = seed % 2 == 0 ? 512 * kibibyte : mebibyte;
        const bool is_roomy = seed % 4 == 1;
        if (is_roomy) device.limit_bytes = 16 * mebibyte;
        Program program{device, seed};
        if (is_roomy) program.add_ballast(4 * mebibyte);
        for (int step = 0; step < 2500; ++step) {
            program.step();
            ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
        }
        program.finish();
        moved_pages += device.moved_pages;
    }
    EXPECT_EQ(moved_pages != 0, backing != "native");
}

INSTANTIATE_TEST_SUITE_P(, EveryReuse,
                         testing::Combine(testing::Values("checked", "declared"),
                                          testing::Values("moving", "shedding", "native")));

}  // namespace
}  // namespace cistern::heap::test
