// Arrays and views in C++.
#include <cistern/cistern.hpp>

#include "test/bindings/places.hpp"

namespace cistern::test {
namespace {

using enum Side;

static_assert(std::is_trivially_copyable_v<View<double, 3>>);
static_assert(sizeof(View<double, 3>) == 4 * sizeof(int64_t));

static_assert(!std::is_convertible_v<Stream *, StreamRef>);
static_assert(std::is_convertible_v<std::nullptr_t, StreamRef>);

class Arrays : public EveryPlace {};
CISTERN_IN_EVERY_PLACE(Arrays);

TEST(Views, FollowTheirLayout) {
    int cells[24]{};
    EXPECT_EQ(&(View{cells, 2, 3, 4}(1, 0, 2)), &cells[14]);
    EXPECT_EQ(&(View<int, 3, Layout::column_major>{cells, 2, 3, 4}(1, 0, 2)), &cells[13]);
}

TEST(Shapes, AreTakenWholeOrRefused) {
    const Pool pool{"os"};
    struct {
        cistern_shape known;
        uint64_t added;
    } shape{{sizeof shape, 4, 0, CISTERN_ELEMENT_REAL, 0, 1, {1000}, {}}, 0};
    cistern_array *array = nullptr;
    const auto create = [&] { return cistern_array_create(pool.get(), &shape.known, &array); };
    ASSERT_OK(create());
    EXPECT_GE(pool.stats().live_bytes, 4000U);
    EXPECT_OK(cistern_array_release(array));

    shape.added = 1;
    EXPECT_FAILS(create(), CISTERN_VERSION_MISMATCH, {"shape", "later release"});
    shape.known.struct_size = offsetof(cistern_shape, rank);
    EXPECT_INVALID(create(), {"struct_size is 32"});
    shape.known.struct_size = sizeof shape.known;
    shape.known.element = CISTERN_ELEMENT_FORCE_32_BITS;
    EXPECT_INVALID(create(), {"is no cistern_element"});
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

template <typename T, size_t... Dimension>
void round_trip(const Pool &pool, std::index_sequence<Dimension...>) {
    using Grid = Array<T, sizeof...(Dimension)>;
    const Grid first{pool, (2 + Dimension % 2)...};
    const auto second = Grid::mirrored(pool, {(2 + Dimension % 2)...});
    std::vector<T> sent(first.size());
    std::vector<T> received(first.size());
    for (size_t at = 0; at < sent.size(); ++at) sent[at] = T(static_cast<int16_t>(at));
    deep_copy(first, View{sent.data(), (2 + Dimension % 2)...});
    deep_copy(second, first);
    deep_copy(View{received.data(), (2 + Dimension % 2)...}, second);
    EXPECT_TRUE(sent == received);
    second.fill(sent[1]);
    second.sync(host);
    EXPECT_TRUE(second.host_view()((1 + Dimension % 2)...) == sent[1]);
}

TEST_P(Arrays, RoundTripInEveryKindOfMemory) {
    for (const char *memory : {"device", "pinned", "managed"}) {
        const Pool pool{spec(memory)};
        round_trip<int32_t>(pool, std::make_index_sequence<1>{});
        round_trip<Logical>(pool, std::make_index_sequence<2>{});
        round_trip<double>(pool, std::make_index_sequence<3>{});
        round_trip<std::complex<double>>(pool, std::make_index_sequence<8>{});
        EXPECT_EQ(pool.stats().live_blocks, 0U);
    }
}

TEST_P(Arrays, AreSharedAndOutliveTheirPool) {
    Array<int, 1> copy;
    {
        const Array<int, 1> first{Pool{spec()}, 5};
        first.fill(7);
        copy = Array<int, 1>{first.handle()};
        EXPECT_THROW((Array<float, 1>{first.handle()}), std::invalid_argument);
        EXPECT_THROW((Array<int, 2>{first.handle()}), std::invalid_argument);
    }
    int values[5]{};
    deep_copy(View{values, 5}, copy);
    EXPECT_EQ(values[4], 7);
    cistern_array *stale = copy.handle();
    copy = {};
    EXPECT_INVALID(cistern_array_release(stale), {"released"});
    EXPECT_THROW(copy.fill(1), std::invalid_argument);
}

TEST_P(Arrays, MayBeEmptyButNotOverflow) {
    const Pool pool{spec()};
    const auto empty = Array<double, 3>::mirrored(pool, {INT64_MAX, 0, INT64_MAX});
    empty.fill(1);
    empty.sync(host);
    EXPECT_EQ(empty.size(), 0U);
    EXPECT_THROW((Array<double, 2>{pool, int64_t{1} << 31, int64_t{1} << 30}), std::bad_alloc);
    EXPECT_THROW((Array<double, 1>{pool, -1}), std::invalid_argument);
    EXPECT_THROW(deep_copy(Array<int, 2>{pool, 2, 3}, Array<int, 2>{pool, 3, 2}),
                 std::invalid_argument);
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

TEST_P(Arrays, SyncCopiesOnlyWhatWasModified) {
    const auto array = Array<int, 1>::mirrored(Pool{spec()}, {4});
    const bool has_two = array.data() != array.host_view().data();
    EXPECT_EQ(has_two, gpu != nullptr);
    array.fill(1);
    array.sync(host);
    array.host_view()(3) = 2;
    array.sync(host);
    array.sync(device);
    EXPECT_EQ(array.host_view()(3), 2);
    EXPECT_EQ(read_back(array.data() + 3, 1)[0], has_two ? 1 : 2);
    array.modify(host);
    array.sync(device);
    EXPECT_EQ(read_back(array.data() + 3, 1)[0], 2);
}

TEST_P(Arrays, ReportChangesToBothSidesUntilOneWins) {
    const auto array = Array<int, 1>::mirrored(Pool{spec()}, {4});
    array.fill(1);
    array.host_view()(0) = 2;
    EXPECT_THROW(array.modify(host), std::runtime_error);
    EXPECT_FAILS(cistern_array_sync(array.handle(), CISTERN_SIDE_HOST, nullptr), CISTERN_BUSY,
                 {"both"});
    array.overwrite(host);
    array.sync(device);
    EXPECT_EQ(read_back(array.data(), 1)[0], 2);
}

TEST_P(Arrays, CopyOnlyBetweenShapesThatAreAlike) {
    const Pool pool{spec()};
    const auto refusal = [](const auto &to, const auto &from) -> std::string {
        const cistern_status status = cistern_array_copy(to.handle(), from.handle(), nullptr);
        return status == CISTERN_OK ? "none" : cistern_last_error();
    };
    using Rows = Array<int, 2>;
    using Columns = Array<int, 2, Layout::column_major>;
    const Rows rows{pool, 2, 3};
    EXPECT_EQ(refusal(rows, Rows{pool, 2, 3}), "none");
    EXPECT_EQ(refusal(Rows{pool, 1, 3}, Columns{pool, 1, 3}), "none");
    for (const auto &[message, source] : std::vector<std::pair<std::string, std::string>>{
             {refusal(rows, Columns{pool, 2, 3}), "4-byte integer (2, 3), column-major"},
             {refusal(rows, Rows{pool, 3, 2}), "4-byte integer (3, 2), row-major"},
             {refusal(rows, Array<int, 1>{pool, 2}), "4-byte integer (2)"},
             {refusal(rows, Array<float, 2>{pool, 2, 3}), "4-byte real (2, 3), row-major"},
             {refusal(rows, Array<int64_t, 2>{pool, 2, 3}), "8-byte integer (2, 3), row-major"}}) {
        EXPECT_TRUE(message.find(source + " to 4-byte integer (2, 3), row-major") !=
                    std::string::npos)
            << message;
    }
}

TEST_P(Arrays, KeepOneCopyWhereMemoryIsShared) {
    const auto has_one = [](const std::string &text) {
        const auto array = Array<int, 1>::mirrored(Pool{text}, {4});
        return array.data() == array.host_view().data();
    };
    EXPECT_TRUE(has_one(spec("managed")));
    if (gpu == nullptr || gpu->simulation() == nullptr) return;
    gpu.reset();
    gpu = open_gpu(*GetParam(), simulated::integrated);
    EXPECT_TRUE(has_one(spec()));
}

TEST_P(Arrays, TakeTheirMirrorsFromAPoolThatGoesWithTheirOwn) {
    if (gpu == nullptr) GTEST_SKIP() << "the host needs no mirror";
    std::optional<Pool> pool{spec() + ",shareable"};
    const auto pool_of_mirror = [&] {
        return cistern_pool_of(
            Array<int, 1>::mirrored(*pool, {1000}, {}, nullptr).host_view().data());
    };
    cistern_pool *mirrors = pool_of_mirror();
    EXPECT_EQ(pool_of_mirror(), mirrors);
    EXPECT_EQ(Pool{mirrors}.info().kind, CISTERN_MEMORY_PINNED);
    EXPECT_GT(Pool{mirrors}.stats().held_bytes, 0U);
    pool->trim();
    EXPECT_EQ(Pool{mirrors}.stats().held_bytes, 0U);
    if (can_suspend()) {
        pool_of_mirror();
        pool->suspend();
        EXPECT_EQ(Pool{mirrors}.stats().held_bytes, 0U);
    }
    pool.reset();
    EXPECT_INVALID(cistern_pool_retain(mirrors), {"closed"});
}

TEST_P(Arrays, KeepTheirLabelAndElementsThroughASuspend) {
    if (!can_suspend()) GTEST_SKIP() << "the pool cannot keep its addresses";
    const Pool pool{spec()};
    const Array<int, 1> array{pool, 4};
    array.set_label("density");
    array.fill(3, nullptr);
    pool.suspend();
    EXPECT_EQ(pool.stats().held_bytes, 0U);
    pool.resume();
    EXPECT_EQ(array.label(), "density");
    EXPECT_EQ(read_back(array.data() + 3, 1)[0], 3);
}

TEST_P(Arrays, OpenOnAnExportThatTheyFit) {
    using Grid = Array<int, 2>;
    const Grid own{Pool{spec() + ",shareable"}, 20, 30};
    own.fill(1);
    const IpcHandle exported = own.ipc_handle();
    const Pool importer{spec()};
    EXPECT_THROW(Grid::open(importer, exported, {200, 30}), std::invalid_argument);
    EXPECT_THROW(Grid::open(importer, {}, {20, 30}), std::invalid_argument);
    Grid opened = Grid::open(importer, exported, {20, 30});
    EXPECT_EQ(opened.has_host_view(), gpu == nullptr);
    opened.fill(2);
    EXPECT_EQ(read_back(own.data() + 599, 1)[0], 2);
    void *mapped = opened.data();
    opened = {};
    EXPECT_NE(cistern_ipc_close(mapped), CISTERN_OK);
}

TEST_P(Arrays, WaitForTheStreamAndTakeHints) {
    if (gpu == nullptr) GTEST_SKIP() << "the host has no streams";
    for (const std::string memory : {"device", "managed"}) {
        const Pool pool{spec(memory)};
        const Stream stream{pool};
        const auto array = Array<char, 1>::mirrored(pool, {4096});
        EXPECT_EQ(array.prefetch(device, stream.get()), memory == "managed");
        EXPECT_EQ(array.advise(CISTERN_ADVICE_READ_MOSTLY), memory == "managed");
        {
            const Array<char, 1> source{pool, 4096};
            gpu->queue_write(source.data(), 9, 4096, stream.get());
            deep_copy_async(array, source, stream.get());
        }
        Array<char, 1>{pool, 4096}.fill(1);
        array.sync(host, stream);
        EXPECT_EQ(array.host_view()(4095), 9);

        const Array<char, 1> target{pool, 4096};
        array.modify(host);
        deep_copy_async(target, array, stream);
        array.sync(host, stream);
        array.host_view()(0) = 2;
        stream.synchronize();
        EXPECT_EQ(read_back(target.data(), 1)[0], 9);
    }
    EXPECT_THROW((void)(Array<int, 1>{Pool{spec()}, 1}.host_view()), std::runtime_error);
}

}  // namespace
}  // namespace cistern::test
