// What makes a pool, its siblings and other libraries give memory up.
#include <algorithm>
#include <random>

#include "test/conformance/fixture.hpp"
#include "test/support/child.hpp"
#include "test/support/interleaving.hpp"

namespace cistern::test {
namespace {

// A callback that is added for as long as it lives.
class Subscriber {
public:
    explicit Subscriber(std::function<void()> body = [] {}) : body_(std::move(body)) { add(); }
    Subscriber(const Subscriber &) = delete;
    Subscriber &operator=(const Subscriber &) = delete;
    ~Subscriber() { remove(); }

    void add() { require(cistern_pressure_add_callback(call, this)); }
    void remove() { cistern_pressure_remove_callback(call, this); }

    std::atomic<int> calls{0};
    std::atomic<cistern_pool *> pool{nullptr};
    std::atomic<size_t> size{0};

private:
    static void call(cistern_pool *pool, size_t size, void *user_data) {
        auto &self = *static_cast<Subscriber *>(user_data);
        ++self.calls;
        self.pool = pool;
        self.size = size;
        report_exceptions(self.body_);
    }

    std::function<void()> body_;
};

cistern_status try_alloc(const OpenPool &pool, size_t size) {
    void *ptr = nullptr;
    return cistern_alloc(pool.get(), size, 0, &ptr);
}

// The pool is full, and the one block that it could reuse shares its pages with a live one.
TEST(NearTheLimit, AnAllocationSucceedsWheneverThePendingWorkEnds) {
    for (const std::string keys : {"backing=native", "backing=moving", "streams=declared"}) {
        for (size_t nth = 1, ended_at = 0; ended_at == nth - 1; ++nth) {
            const std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
            const OpenPool pool{gpu->spec("limit=2MiB," + keys)};
            void *stream = gpu->create_stream();
            char *block = pool.alloc_on(stream, mib);
            pool.alloc_on(stream, mib);
            gpu->queue_write(block, 1, mib, stream);
            require(cistern_free_async(block, stream));
            const Interleaving work_ends{*gpu->simulation(), nth, [&] {
                                             gpu->simulation()->run_all();
                                             ended_at = nth;
                                         }};
            EXPECT_OK(try_alloc(pool, mib)) << keys << ", before call " << nth;
        }
    }
}

// The parameter is the pool's keys.
class PressureCallback : public testing::TestWithParam<std::string> {
protected:
    void free_one() {
        require(cistern_free(blocks.back()));
        blocks.pop_back();
    }

    OpenPool pool{"os,limit=4MiB," + GetParam()};
    std::vector<char *> blocks = pool.exhaust(mib);
};

TEST_P(PressureCallback, IsToldOfTheRequestWhichThenSucceeds) {
    Subscriber subscriber{[&] { free_one(); }};
    EXPECT_OK(try_alloc(pool, mib));
    EXPECT_EQ(subscriber.pool, pool.get());
    EXPECT_EQ(subscriber.size, mib);
    pool.alloc_on(nullptr, mib);
    EXPECT_EQ(subscriber.calls, 2);
}

TEST_P(PressureCallback, IsNotCalledWhenThereIsRoomOrCanBeNone) {
    Subscriber subscriber;
    EXPECT_FAILS(try_alloc(pool, 5 * mib), CISTERN_OUT_OF_MEMORY);
    free_all(blocks);
    EXPECT_OK(try_alloc(pool, 4 * mib));
    const OpenPool unlimited{"os"};
    EXPECT_FAILS(try_alloc(unlimited, 2 * unlimited.provider_info().total_bytes),
                 CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(subscriber.calls, 0);
}

TEST_P(PressureCallback, TheOldestGoesFirstAndNoMoreThanItTakes) {
    std::string order;
    Subscriber first{[&] { order += 'a'; }};
    Subscriber second{[&] { order += 'b'; }};
    first.add();
    EXPECT_FAILS(try_alloc(pool, mib), CISTERN_OUT_OF_MEMORY, {"limit"});
    EXPECT_EQ(std::exchange(order, {}), "ab");

    first.remove();
    const Subscriber helpful{[&] {
        order += 'c';
        free_one();
    }};
    first.add();
    EXPECT_OK(try_alloc(pool, mib));
    EXPECT_EQ(order, "bc");
}

TEST_P(PressureCallback, MayCallCisternAndIsNotCalledAgainFromWithin) {
    Subscriber subscriber{[&] {
        EXPECT_FAILS(try_alloc(pool, mib), CISTERN_OUT_OF_MEMORY);
        EXPECT_EQ(pool.held_after_trim(), 4 * mib);
        EXPECT_OK(try_open("os"));
        const Subscriber passing;
        EXPECT_TRUE(passes_in_fork([&] { free_one(); }));
        free_one();
    }};
    EXPECT_OK(try_alloc(pool, mib));
    EXPECT_EQ(subscriber.calls, 1);
}

TEST_P(PressureCallback, MayRemoveItselfAndAnother) {
    Subscriber *removed[2]{};
    Subscriber first{[&] {
        for (Subscriber *subscriber : removed) subscriber->remove();
    }};
    Subscriber second;
    removed[0] = &first;
    removed[1] = &second;
    for (int round = 0; round < 2; ++round) {
        EXPECT_FAILS(try_alloc(pool, mib), CISTERN_OUT_OF_MEMORY);
    }
    EXPECT_EQ(first.calls, 1);
    EXPECT_EQ(second.calls, 0);
}

TEST_P(PressureCallback, RemovingItWaitsForARunningCallEvenIfThatRemovedItFirst) {
    for (const bool removes_itself : {false, true}) {
        std::atomic<bool> is_running{false};
        std::atomic<bool> has_finished{false};
        Subscriber subscriber{[&] {
            if (removes_itself) subscriber.remove();
            is_running = true;
            is_running.notify_one();
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            has_finished = true;
        }};
        std::thread allocating{[&] { EXPECT_FAILS(try_alloc(pool, mib), CISTERN_OUT_OF_MEMORY); }};
        is_running.wait(false);
        subscriber.remove();
        EXPECT_TRUE(has_finished);
        allocating.join();
    }
}

TEST_P(PressureCallback, TwoCallsAtOnceMayBothRemoveIt) {
    Subscriber subscriber{[&] {
        while (subscriber.calls < 2) std::this_thread::yield();
        subscriber.remove();
    }};
    on_threads(2, [&](size_t) { EXPECT_FAILS(try_alloc(pool, mib), CISTERN_OUT_OF_MEMORY); });
    EXPECT_EQ(subscriber.calls, 2);
}

INSTANTIATE_TEST_SUITE_P(, PressureCallback, testing::Values("pool=heap", "pool=direct"));

TEST(PressureCallbacks, ANullOneIsRefusedAndAnUnknownOneIsHarmless) {
    EXPECT_INVALID(cistern_pressure_add_callback(nullptr, nullptr), {"callback"});
    cistern_pressure_remove_callback(nullptr, nullptr);
    cistern_pressure_remove_callback([](cistern_pool *, size_t, void *) {}, nullptr);
}

// The device has room for one share, and not for two.
class Siblings : public EveryGpuPool {
protected:
    void SetUp() override {
        EveryGpuPool::SetUp();
        if (gpu != nullptr) share_bytes = gpu->free_bytes() / 5 * 3;
    }

    size_t share_bytes = 0;
};

TEST_P(Siblings, GiveIdleMemoryBackBeforeAnyCallbackIsCalled) {
    const Subscriber subscriber;
    const OpenPool sibling{gpu->spec()};
    char *kept = sibling.alloc_painted(mib, old_value);
    require(cistern_free(sibling.alloc(share_bytes)));
    require(cistern_free(pool->alloc(share_bytes)));
    EXPECT_LT(sibling.stats().held_bytes, share_bytes);
    EXPECT_OK(try_alloc(sibling, share_bytes));
    EXPECT_EQ(subscriber.calls, 0);
    EXPECT_TRUE(holds(kept, mib, old_value));
    EXPECT_FAILS(try_alloc(*pool, share_bytes), CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(subscriber.calls, 1);
}

TEST_P(Siblings, GiveBackWhatACallbackFreesInThem) {
    const OpenPool sibling{gpu->spec()};
    char *block = sibling.alloc(share_bytes);
    const Subscriber subscriber{[&] { require(cistern_free(block)); }};
    EXPECT_OK(try_alloc(*pool, share_bytes));
    EXPECT_EQ(subscriber.calls, 1);
}

TEST_P(Siblings, FinishPendingWorkFirst) {
    const OpenPool sibling{gpu->spec()};
    void *stream = new_stream();
    char *result = sibling.alloc_painted(1, 0);
    char *block = sibling.alloc_on(stream, share_bytes);
    write_late(block + share_bytes / 2, 1, stream);
    gpu->queue_copy(result, block + share_bytes / 2, 1, stream);
    require(cistern_free_async(block, stream));
    EXPECT_OK(try_alloc(*pool, share_bytes));
    finish();
    EXPECT_TRUE(holds(result, 1, old_value));
}

class SimulatedSiblings : public Siblings {};

TEST_P(SimulatedSiblings, PoolsOnOtherMemoryAreLeftAlone) {
    const OpenPool others[]{OpenPool{gpu->spec("", 1)}, OpenPool{gpu->spec("memory=pinned")},
                            OpenPool{"os"}};
    for (const OpenPool &other : others) require(cistern_free(other.alloc(4 * mib)));
    pool->alloc(share_bytes);
    EXPECT_FAILS(try_alloc(*pool, share_bytes), CISTERN_OUT_OF_MEMORY);
    for (const OpenPool &other : others) EXPECT_GE(other.stats().held_bytes, 4 * mib);
}

TEST_P(SimulatedSiblings, AreLeftAloneByAPoolAtItsOwnLimit) {
    require(cistern_free(pool->alloc(4 * mib)));
    const size_t held_bytes = pool->stats().held_bytes;
    // What is left of this limit is too little for a page.
    const OpenPool limited{gpu->spec("limit=5MiB")};
    EXPECT_EQ(limited.exhaust(mib).size(), 4U);
    EXPECT_EQ(pool->stats().held_bytes, held_bytes);
}

TEST_P(SimulatedSiblings, AndCallbacksComeBeforeTheFallback) {
    const Subscriber subscriber;
    const OpenPool falling{gpu->spec("fallback=managed")};
    require(cistern_free(pool->alloc(share_bytes)));
    EXPECT_EQ(block_at(falling.alloc(share_bytes)).kind, CISTERN_MEMORY_DEVICE);
    EXPECT_EQ(subscriber.calls, 0);
    EXPECT_EQ(block_at(falling.alloc(share_bytes)).kind, CISTERN_MEMORY_MANAGED);
    EXPECT_EQ(subscriber.calls, 1);
}

TEST_P(SimulatedSiblings, MayCloseWhileTheyAreBeingTrimmed) {
    pool->alloc(share_bytes);
    const Background failing{
        [&] { EXPECT_FAILS(try_alloc(*pool, share_bytes), CISTERN_OUT_OF_MEMORY); }};
    void *stream = new_stream();
    for (int round = 0; round < 50; ++round) {
        OpenPool sibling{gpu->spec()};
        void *ptr = nullptr;
        // The failing request may hold the rest of the device for a moment.
        if (cistern_alloc_async(sibling.get(), mib, 0, stream, &ptr) != CISTERN_OK) continue;
        write_late(static_cast<char *>(ptr), 1, stream);
        require(cistern_free_async(ptr, stream));
        EXPECT_OK(sibling.close());
    }
}

auto pairs_on(Backend backend) {
    constexpr simulated::Profile small{.capacity_bytes = 320 * mib};
    return testing::Values(Pair{backend, "pool=heap", small}, Pair{backend, "pool=direct", small});
}

INSTANTIATE_TEST_SUITE_P(RealHip, Siblings, pairs_on(Backend::real_hip));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, Siblings, pairs_on(Backend::real_level_zero));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, Siblings, pairs_on(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(RealCuda, Siblings, pairs_on(Backend::real_cuda));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, SimulatedSiblings,
                         testing::Values(Pair{
                             Backend::simulated_cuda, "pool=heap", {.capacity_bytes = 320 * mib}}));

class IdleLimit : public EveryGpuPool {
protected:
    static constexpr size_t idle_limit_bytes = 32 * mib;
    static constexpr size_t block_bytes = 64 * mib;

    void SetUp() override {
        EveryGpuPool::SetUp();
        if (pool) pool.emplace(spec("idle_limit=" + std::to_string(idle_limit_bytes)));
    }

    [[nodiscard]] size_t idle_bytes() const {
        const cistern_stats stats = pool->stats();
        return stats.held_bytes - stats.live_bytes;
    }

    void expect_it_holds_as_blocks_are_freed() const {
        for (char *block : pool->alloc_many(6, block_bytes)) {
            require(cistern_free(block));
            EXPECT_LE(idle_bytes(), idle_limit_bytes);
        }
    }
};

TEST_P(IdleLimit, HoldsAfterEachFree) {
    char *kept = pool->alloc_painted(2 * mib, old_value);
    expect_it_holds_as_blocks_are_freed();
    EXPECT_TRUE(holds(kept, 2 * mib, old_value));
}

TEST_P(IdleLimit, HoldsOnceSmallBlocksAreFreed) {
    free_all(pool->alloc_many(2000, 64 * kib));
    // A thread's cache has a small share of its own.
    EXPECT_LE(idle_bytes(), idle_limit_bytes + idle_limit_bytes / 8);
}

// The last blocks to be freed lie all over the pool, and each would keep a page from going back.
TEST_P(IdleLimit, HoldsOnceBlocksAreFreedInNoOrder) {
    constexpr size_t last_count = 24;
    for (const size_t size : {4 * kib, 64 * kib, 100 * kib}) {
        for (const bool ends_on_another_thread : {false, true}) {
            SCOPED_TRACE(testing::Message() << size << " " << ends_on_another_thread);
            std::vector<char *> blocks = pool->alloc_many(8 * idle_limit_bytes / size, size);
            std::shuffle(blocks.begin(), blocks.end(), std::mt19937_64{size});
            const std::vector<char *> last(blocks.end() - last_count, blocks.end());
            blocks.resize(blocks.size() - last_count);
            free_all(blocks);
            const auto finish_freeing = [&] {
                free_all(last);
                EXPECT_LE(idle_bytes(), idle_limit_bytes + idle_limit_bytes / 8);
            };
            ends_on_another_thread ? on_another_thread(finish_freeing) : finish_freeing();
        }
    }
}

TEST_P(IdleLimit, HoldsAfterAReset) {
    (void)pool->alloc_many(3, block_bytes);
    require(cistern_pool_reset(pool->get()));
    EXPECT_LE(idle_bytes(), idle_limit_bytes);
}

TEST_P(IdleLimit, HoldsAgainAfterATimeWhenItCouldNot) {
    // No page is wholly idle.
    const std::vector<char *> blocks = pool->alloc_many(128, mib);
    for (size_t index = 0; index < blocks.size(); index += 2) require(cistern_free(blocks[index]));
    EXPECT_GT(idle_bytes(), idle_limit_bytes);
    for (size_t index = 0; index < blocks.size(); index += 2) pool->alloc(mib);
    expect_it_holds_as_blocks_are_freed();
}

TEST_P(IdleLimit, LeavesWhatIsUnderItCached) {
    require(cistern_free(pool->alloc(idle_limit_bytes / 2)));
    EXPECT_GE(idle_bytes(), idle_limit_bytes / 2);
}

class IdleLimitOnStreams : public IdleLimit {};

TEST_P(IdleLimitOnStreams, NeitherWaitsForPendingWorkNorTakesItsMemory) {
    void *stream = new_stream();
    char *block = pool->alloc_on(stream, block_bytes);
    const auto held_back = gpu->stall(stream, std::chrono::seconds(5));
    gpu->queue_write(block, old_value, 1, stream);
    require(cistern_free_async(block, stream));
    EXPECT_FALSE(held_back->released());
    EXPECT_GE(idle_bytes(), block_bytes);
    held_back->release();
    finish();
    require(cistern_free(pool->alloc(2 * block_bytes)));
    EXPECT_LE(idle_bytes(), idle_limit_bytes);
}

INSTANTIATE_TEST_SUITE_P(Os, IdleLimit,
                         testing::Values(Pair{{}, "backing=moving"}, Pair{{}, "backing=native"}));

auto idle_pairs_on(Backend backend) {
    return testing::Values(Pair{backend, "streams=checked"}, Pair{backend, "streams=declared"});
}

INSTANTIATE_TEST_SUITE_P(RealHip, IdleLimit, testing::Values(Pair{Backend::real_hip, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealHip, IdleLimitOnStreams, idle_pairs_on(Backend::real_hip));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, IdleLimit,
                         testing::Values(Pair{Backend::real_level_zero, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, IdleLimitOnStreams,
                         idle_pairs_on(Backend::real_level_zero));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, IdleLimit,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealCuda, IdleLimit,
                         testing::Values(Pair{Backend::real_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, IdleLimitOnStreams, idle_pairs_on(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(RealCuda, IdleLimitOnStreams, idle_pairs_on(Backend::real_cuda));

TEST(FootprintKeys, ABadValueIsRefusedWithAdvice) {
    for (const std::string value : {"2", "2M", "-1%", "101%", "much%", "%"}) {
        EXPECT_INVALID(try_open("os,slack=" + value), {"slack", "from 0% to 100%"}) << value;
    }
    for (const std::string value : {"-1", "lots", "101%", "1.5.2G"}) {
        EXPECT_INVALID(try_open("os,idle_limit=" + value), {"idle_limit", "8GiB"}) << value;
    }
    EXPECT_INVALID(try_open("os,backing=stabel"), {"backing", "\"stable\"", "moving", "native"});
    EXPECT_INVALID(try_open("os,pool=direct,slack=5%"), {"unknown key", "slack"});
    for (const std::string keys : {"slack=0%", "slack=2.5%", "idle_limit=0", "idle_limit=10%"}) {
        EXPECT_OK(try_open("os," + keys));
    }
}

}  // namespace
}  // namespace cistern::test
