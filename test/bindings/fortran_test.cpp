// Runs the Fortran checks in every place, and takes their arrays as C++ would.
#include <cistern/cistern.hpp>

#include "test/bindings/places.hpp"
#include "test/migration/cargo.hpp"

using Check = void(cistern_pool *pool, cistern_pool *shared);
extern "C" Check check_round_trips, check_sizes, check_misuse, check_mirrors, check_passing,
    check_dropped, check_own_stream, check_temporaries, check_peaks_and_limits, check_derived_types,
    check_device_pointers, check_checkpoints, check_sharing;

namespace cistern::test {
namespace {

using Cube = Array<double, 3, Layout::column_major>;
Cube kept;
int checks = 0;

class Fortran : public EveryPlace {
protected:
    // shared has memory that the host can reach.
    void run(Check *check, const char *memory = "managed", const char *keys = "") {
        const Pool pool{spec()};
        const Pool shared{spec(memory) + keys};
        checks = 0;
        check(pool.get(), shared.get());
        EXPECT_GT(checks, 0);
        EXPECT_EQ(pool.stats().live_blocks + shared.stats().live_blocks, kept ? 1U : 0U);
    }
};

CISTERN_IN_EVERY_PLACE(Fortran);

TEST_P(Fortran, RoundTripsEveryTypeAndRank) {
    run(check_round_trips);
    run(check_round_trips, "pinned");
}

TEST_P(Fortran, TakesHugeAndEmptyArraysAndRefusesAnOverflow) {
    run(check_sizes);
}

TEST_P(Fortran, ResetsPeaksAndChangesTheLimit) {
    run(check_peaks_and_limits);
}

TEST_P(Fortran, ReportsMisuse) {
    run(check_misuse);
}

TEST_P(Fortran, MirrorsCopiesSectionsAndUsesStreams) {
    run(check_mirrors);
}

TEST_P(Fortran, KeepsADroppedArraysWorkFromTheNext) {
    run(check_dropped);
    run(check_dropped, "pinned");
}

TEST_P(Fortran, FollowsTheStreamThatAnArrayWasMadeWith) {
    run(check_own_stream);
}

TEST_P(Fortran, ReusesATemporaryInATimeLoop) {
    run(check_temporaries);
}

TEST_P(Fortran, CopiesDerivedTypes) {
    run(check_derived_types);
}

TEST_P(Fortran, PointsAtTheDevicesSide) {
    run(check_device_pointers);
}

TEST_P(Fortran, LabelsSuspendsSavesAndRestores) {
    if (!can_suspend()) GTEST_SKIP() << "the pool cannot keep its addresses";
    const Folder folder;
    const std::filesystem::path before = std::filesystem::current_path();
    std::filesystem::current_path(folder / ".");
    run(check_checkpoints);
    std::filesystem::current_path(before);
}

TEST_P(Fortran, SharesAnArray) {
    run(check_sharing, "device", ",shareable");
}

TEST_P(Fortran, PassesAnArrayThatCxxMayKeep) {
    run(check_passing);
    EXPECT_EQ(kept.lower_bound(0), -2);
    EXPECT_EQ(kept.extent(0), 8);
    EXPECT_EQ(kept.host_view()(2, 1, 3), 42);
    kept = {};
}

}  // namespace

extern "C" void expect_at(bool holds, int line) {
    ++checks;
    if (!holds) ADD_FAILURE_AT("checks.F90 or round_trip.inc", line) << cistern_last_error();
}

extern "C" void queue_ones(void *start, int elements, void *stream) {
    const char one = 1;
    require(
        cistern_fill_async(start, &one, 1, static_cast<size_t>(elements) * sizeof(int), stream));
}

extern "C" void keep_cube(cistern_array *handle) {
    kept = Cube{handle};
}

}  // namespace cistern::test
