// Filling a pool's labelled blocks from a checkpoint.
#include <cistern/cistern.hpp>
#include <fstream>
#include <numeric>

#include "test/migration/places.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

using Line = Array<int, 1>;

Line labelled(const OpenPool &pool, const std::string &label, const std::vector<int> &values) {
    Line line = Line::mirrored(Pool{pool.get()}, {static_cast<int64_t>(values.size())});
    deep_copy(line, View{values.data(), values.size()});
    line.set_label(label);
    return line;
}

std::vector<int> counting(size_t count, int first) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

std::vector<int> on_host(const Line &line) {
    line.sync(Side::host);
    return {line.host_view().data(), line.host_view().data() + line.size()};
}

class Restoring : public TwoPlaces {};
INSTANTIATE_TEST_SUITE_P(Vendors, Restoring, every_pair_of_vendors());
INSTANTIATE_TEST_SUITE_P(Kinds, Restoring, every_pair_of_kinds(Backend::simulated_cuda));

TEST_P(Restoring, FillsEachLabelledArrayAndNothingElse) {
    const std::vector<size_t> counts{0, 1, 77, 1'300'001};
    std::vector<Line> saved{labelled(*from, "", {1}), labelled(*from, "left out", {2})};
    std::vector<Line> filled;
    for (const size_t count : counts) {
        saved.push_back(labelled(*from, std::to_string(count), counting(count, 5)));
        filled.push_back(labelled(*to, std::to_string(count), counting(count, -9)));
        filled.back().sync(Side::host);
        filled.back().modify(Side::host);
    }
    const Line bystander = labelled(*to, "", {3});
    ASSERT_OK(cistern_pool_save(from->get(), path.c_str(), nullptr));
    ASSERT_OK(cistern_pool_restore(to->get(), path.c_str(), nullptr));
    for (const Line &line : filled) EXPECT_TRUE(on_host(line) == counting(line.size(), 5));
    EXPECT_EQ(on_host(bystander)[0], 3);
    EXPECT_EQ(to->stats().live_blocks, counts.size() + 1);
}

class Restore : public testing::Test {
protected:
    void save() const { require(cistern_pool_save(from.get(), path.c_str(), nullptr)); }
    [[nodiscard]] cistern_status restore() const {
        return cistern_pool_restore(to.get(), path.c_str(), nullptr);
    }

    const OpenPool from{"os"};
    const OpenPool to{"os"};
    const Folder folder;
    const std::string path = folder / "checkpoint";
};

TEST_F(Restore, ChangesNothingUnlessEveryLabelHasItsMatch) {
    const std::vector saved{labelled(from, "a", {1}), labelled(from, "b", counting(100, 0))};
    save();
    EXPECT_INVALID(restore(), {"none of the pool's blocks has a label"});
    const Line kept = labelled(to, "a", {7});
    Line other = labelled(to, "c", {7});
    EXPECT_FAILS(restore(), CISTERN_STALE, {path.c_str(), "no block labelled \"c\""});
    other.set_label("a");
    EXPECT_INVALID(restore(), {"two of the pool's blocks", "\"a\""});
    other = labelled(to, "b", counting(99, 0));
    EXPECT_INVALID(restore(), {"\"b\" has 396 bytes here, and 400"});
    other = {};

    std::string bytes = file_bytes(path);
    bytes.back() ^= 1;
    std::ofstream{path, std::ios::binary} << bytes;
    EXPECT_FAILS(restore(), CISTERN_IO_ERROR, {"checksum"});
    EXPECT_EQ(on_host(kept)[0], 7);
}

TEST_F(Restore, TakesTheLastBlockToGetALabel) {
    const std::vector saved{labelled(from, "a", {1}), labelled(from, "a", {2}),
                            labelled(from, "a", {3})};
    saved[1].set_label("a");
    save();
    const Line line = labelled(to, "a", {0});
    ASSERT_OK(restore());
    EXPECT_EQ(on_host(line)[0], 2);
}

TEST_F(Restore, FillsAPlainBlockOfTheSameUsableSize) {
    const Buffer<int> source{Pool{from.get()}, 1000};
    source.data()[999] = 4;
    set_label(source.data(), "plain");
    save();
    Buffer<int> target{Pool{to.get()}, 2000};
    set_label(target.data(), "plain");
    EXPECT_INVALID(restore(), {"bytes here"});
    target = {Pool{to.get()}, 1000};
    set_label(target.data(), "plain");
    ASSERT_OK(restore());
    EXPECT_EQ(target.data()[999], 4);
}

TEST_F(Restore, ComesAfterQueuedWork) {
    const Line saved = labelled(from, "a", {1});
    save();
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const Pool pool{gpu->spec()};
    const Stream stream{pool};
    const Line line{pool, {1}, stream};
    line.set_label("a");
    gpu->queue_write(line.data(), 9, sizeof(int), stream.get());
    pool.restore(path);
    int value = 0;
    deep_copy(View{&value, 1}, line);
    EXPECT_EQ(value, 1);
}

TEST_F(Restore, AndASaveRefuseToLeaveOutAnIntegratedGpusMirroredArray) {
    const auto gpu = open_gpu(Backend::simulated_cuda, simulated::integrated);
    const Pool pool{gpu->spec()};
    for (const std::optional<Pool> &hosts :
         {std::optional<Pool>{}, std::optional<Pool>{gpu->spec("memory=pinned")}}) {
        const Line line = Line::mirrored(pool, {1}, hosts);
        pool.save(path);
        line.set_label("a");
        for (const auto call : {cistern_pool_save, cistern_pool_restore})
            EXPECT_FAILS(call(pool.get(), path.c_str(), nullptr), CISTERN_UNSUPPORTED,
                         {"integrated", "\"a\""});
    }
}

TEST_F(Restore, FillsAllOfAnArrayThatIsOpenInPart) {
    const Line saved = labelled(from, "a", counting(100, 1));
    save();
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool pool{gpu->spec("shareable,backing=native")};
    const Line line = labelled(pool, "a", counting(100, 0));
    const Line part = Line::open(line.pool(), line.ipc_handle(), {10});
    line.pool().restore(path);
    EXPECT_TRUE(on_host(line) == counting(100, 1));
}

}  // namespace
}  // namespace cistern::test
