// Arrays in stream order.
#include <cistern/cistern.hpp>

#include <algorithm>
#include <cstring>
#include <list>

#include "test/bindings/places.hpp"

namespace cistern::test {
namespace {

using Bytes = Array<uint8_t, 1>;

class ArraysInOrder : public EveryPlace {
protected:
    void SetUp() override {
        EveryPlace::SetUp();
        if (!GetParam()) GTEST_SKIP() << "the host has no streams";
    }

    // Work that is queued from now on runs only after a while, or once the host waits for it.
    [[nodiscard]] std::unique_ptr<Stall> delay(void *stream) const {
        return gpu->stall(stream, std::chrono::milliseconds{100});
    }
};

CISTERN_IN_EVERY_PLACE(ArraysInOrder);

TEST_P(ArraysInOrder, ADroppedOnesWorkDoesNotReachTheNextWhicheverCallNamedTheStream) {
    const Pool pool{spec()};
    const Stream stream{pool};
    std::vector<uint8_t> host(mib);
    const std::function<void(const Bytes &)> calls[]{
        [&](const Bytes &array) { array.fill(0, stream); },
        [&](const Bytes &array) { array.sync(Side::device, stream); },
        [&](const Bytes &array) { array.prefetch(Side::device, stream); },
        [&](const Bytes &array) { array.record_stream(stream); },
        [&](const Bytes &array) {
            deep_copy(array, View{host.data(), array.size()}, stream);
        },
        [&](const Bytes &array) {
            deep_copy(View{host.data(), array.size()}, array, stream);
        },
        [&](const Bytes &array) {
            deep_copy(array, Bytes{pool, array.size()}, stream);
        },
        [&](const Bytes &array) {
            deep_copy(Bytes{pool, array.size()}, array, stream);
        }};
    for (const auto &call : calls) {
        for (const size_t size : {kib, mib}) {
            std::optional<Bytes> dropped{{pool, size}};
            call(*dropped);
            const auto stall = delay(stream.get());
            gpu->queue_write(dropped->data(), 1, size, stream.get());
            dropped.reset();
            const Bytes next{pool, size};

            next.fill(2);
            stream.synchronize();
            ASSERT_TRUE(holds(next.data(), size, 2));
        }
    }
}

TEST_P(ArraysInOrder, AMirrorOutlastsTheWorkOnIt) {
    const Pool pool{spec()};
    const Pool pinned{spec("pinned")};
    const Stream stream{pool};
    std::optional dropped{Bytes::mirrored(pool, {mib}, pinned, stream)};
    const auto stall = delay(stream.get());
    gpu->queue_write(dropped->host_view().data(), 1, mib, stream.get());
    dropped.reset();
    const Bytes next{pinned, mib};
    std::memset(next.data(), 2, mib);
    stream.synchronize();
    EXPECT_TRUE(holds(next.data(), mib, 2));
}

TEST_P(ArraysInOrder, ATemporaryInATimeLoopTakesRoomForTwo) {
    constexpr size_t size = 64 * mib;
    for (const char *memory : {"device", "managed"}) {
        for (const bool is_created : {false, true}) {
            if (!is_created && !gpu->traits().default_stream) continue;
            const Pool pool{spec(memory)};
            const Stream created{pool};
            void *stream = is_created ? created.get() : nullptr;
            const auto stall = delay(stream);
            for (int step = 0; step < 20; ++step) {
                const Bytes temporary{pool, size};
                temporary.record_stream(stream);
                gpu->queue_write(temporary.data(), 1, 256, stream);
            }
            EXPECT_LT(pool.stats().peak_held_bytes, 3 * size) << memory << is_created;
        }
    }
}

TEST_P(ArraysInOrder, WithItsOwnStreamATemporaryTakesRoomForOneAndNeverWaits) {
    const Pool pool{spec()};
    const Stream stream{pool};
    const auto stall = gpu->stall(stream.get());
    for (int step = 0; step < 20; ++step) {
        const Bytes temporary{pool, {64 * mib}, stream};
        gpu->queue_write(temporary.data(), 1, 256, stream.get());
    }
    EXPECT_FALSE(stall->released());
    EXPECT_LT(pool.stats().peak_held_bytes, 72 * mib);
}

TEST_P(ArraysInOrder, EveryCallComesAfterItsOwnStream) {
    const Pool pool{spec()};
    const Stream own{pool};
    const Stream other{pool};
    const Bytes array{pool, {mib}, own};
    const Bytes target{pool, mib};
    const std::function<void()> copies[]{
        [&] { deep_copy(target, array); }, [&] { deep_copy(target, array, other); },
        [&] { deep_copy_async(target, array, other), other.synchronize(); },
        [&] { deep_copy_async(target, array, {}), own.synchronize(); }};
    uint8_t value = 0;
    for (const auto &copy : copies) {
        const auto stall = delay(own.get());
        gpu->queue_write(array.data(), ++value, mib, own.get());
        copy();
        EXPECT_TRUE(holds(target.data(), mib, value));
    }
}

TEST_P(ArraysInOrder, ACopyIsInOrderWithBothArraysStreams) {
    const Pool pool{spec()};
    const Stream first{pool};
    const Stream second{pool};
    for (const auto &[from, to] : {std::pair<void *, void *>{first.get(), second.get()},
                                   {first.get(), nullptr},
                                   {nullptr, second.get()}}) {
        if ((from == nullptr || to == nullptr) && !gpu->traits().default_stream) continue;
        const Bytes source{pool, {mib}, from};
        const Bytes target{pool, {mib}, to};
        const auto before = delay(from);
        const auto beside = gpu->stall(to, std::chrono::milliseconds{30});
        gpu->queue_write(source.data(), 1, mib, from);
        deep_copy_async(target, source, {});
        gpu->queue_write(source.data(), 2, mib, from);
        std::vector<uint8_t> copied(mib);
        deep_copy(View{copied.data(), mib}, target);
        EXPECT_EQ(std::ranges::count(copied, 1), mib);
    }
}

TEST_P(ArraysInOrder, AStreamThatIsRecordedComesAfterItsOwnAndHoldsUpItsRelease) {
    const Pool pool{spec()};
    const Stream own{pool};
    const Stream other{pool};
    for (void *stream : {other.get(), static_cast<void *>(nullptr)}) {
        if (stream == nullptr && !gpu->traits().default_stream) continue;
        std::optional<Bytes> array{{pool, {mib}, own}};
        const auto stall = delay(own.get());
        gpu->queue_write(array->data(), 1, mib, own.get());
        array->record_stream(stream);
        gpu->queue_write(array->data(), 2, mib, stream);
        gpu->synchronize(stream);
        own.synchronize();
        EXPECT_TRUE(holds(array->data(), mib, 2));
        const auto late = delay(stream);
        gpu->queue_write(array->data(), 3, mib, stream);
        array.reset();
        const Bytes next{pool, {mib}, own};
        next.fill(4);
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(next.data(), mib, 4));
    }
}

TEST_P(ArraysInOrder, OneThatIsMadeOnTheDefaultStreamPutsOtherStreamsBehindThat) {
    if (!gpu->traits().default_stream) GTEST_SKIP() << "the driver has no default stream";
    const Pool pool{spec()};
    const Stream other{pool};
    for (const bool is_recorded : {false, true}) {
        std::optional<Bytes> dropped{{pool, {mib}, StreamRef{}}};
        const auto stall = delay(nullptr);
        gpu->queue_write(dropped->data(), 1, mib, nullptr);
        dropped.reset();
        const Bytes next{pool, {mib}, StreamRef{}};
        if (is_recorded) {
            next.record_stream(other);
            gpu->queue_write(next.data(), 2, mib, other.get());
        } else {
            next.fill(2, other);
        }
        other.synchronize();
        gpu->synchronize(nullptr);
        EXPECT_TRUE(holds(next.data(), mib, 2));
    }
}

TEST_P(ArraysInOrder, AMirrorOutlastsTheWorkOfTheDefaultStreamOnceThatIsRecorded) {
    if (!gpu->traits().default_stream) GTEST_SKIP() << "the driver has no default stream";
    const Pool pool{spec()};
    const Pool pinned{spec("pinned")};
    const Stream own{pool};
    std::optional dropped{Bytes::mirrored(pool, {mib}, pinned, own)};
    dropped->record_stream(StreamRef{});
    const auto stall = delay(nullptr);
    gpu->queue_write(dropped->host_view().data(), 1, mib, nullptr);
    dropped.reset();
    void *next = nullptr;
    ASSERT_OK(cistern_alloc_async(pinned.get(), mib, 0, own.get(), &next));
    gpu->queue_write(next, 2, mib, own.get());
    own.synchronize();
    gpu->synchronize(nullptr);
    EXPECT_TRUE(holds(next, mib, 2));
    EXPECT_OK(cistern_free(next));
}

TEST_P(ArraysInOrder, ACopyToARegisteredOneIsDoneBeforeThatIsRead) {
    if (!gpu->traits().default_stream) GTEST_SKIP() << "the driver has no default stream";
    const Pool pool{spec()};
    const Stream own{pool};
    const Bytes source{pool, {mib}, own};
    const Bytes registered{Pool{"os,pool=direct,debug=off"}, mib};
    registered.fill(1);
    ASSERT_OK(cistern_host_register(pool.get(), registered.data(), mib));
    const auto stall = delay(own.get());
    gpu->queue_write(source.data(), 2, mib, own.get());
    deep_copy_async(registered, source, {});
    std::vector<uint8_t> copied(mib);
    deep_copy(View{copied.data(), mib}, registered);
    EXPECT_EQ(std::ranges::count(copied, 2), mib);
}

TEST_P(ArraysInOrder, TemporariesOnManyStreamsTakeRoomForTwo) {
    const Pool pool{spec()};
    std::list<Stream> streams;
    for (int step = 0; step < 20; ++step) {
        const Bytes temporary{pool, 64 * mib};
        temporary.record_stream(streams.emplace_back(pool));
        gpu->queue_write(temporary.data(), 1, 256, streams.back().get());
    }
    EXPECT_LT(pool.stats().peak_held_bytes, 192 * mib);
}

TEST_P(ArraysInOrder, MayOutliveItsOwnStreamFromAnyPool) {
    const Pool pool{spec() + ",streams=declared"};
    std::optional<Bytes> array;
    {
        const Stream stream{Pool{spec()}};
        array.emplace(pool, Bytes::Extents{mib}, stream);
        gpu->queue_write(array->data(), 1, mib, stream.get());
    }
    array.reset();
    pool.trim();
    EXPECT_EQ(pool.stats().held_bytes, 0U);
}

}  // namespace
}  // namespace cistern::test
