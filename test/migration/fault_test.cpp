// The Nth driver call fails, for every N.
#include "test/migration/places.hpp"

namespace cistern::test {
namespace {

class Faults : public TwoPlaces {
protected:
    // prepare() starts afresh. After a failed attempt(), expect_intact() must pass and a retry
    // work.
    void try_every_call(const std::function<void()> &prepare,
                        const std::function<cistern_status()> &attempt,
                        const std::function<void()> &expect_intact,
                        const std::function<void()> &expect_done) {
        for (const auto &[backend, gpu] : gpus) {
            simulated::Control &driver = *gpu->simulation();
            size_t failures = 0;
            for (size_t nth = 1; !HasFailure(); ++nth) {
                reopen();
                prepare();
                driver.fail_call(nth);
                const cistern_status status = attempt();
                const std::string symbol = driver.failed_call();
                driver.fail_call(0);
                SCOPED_TRACE(testing::Message()
                             << "call " << nth << ", " << symbol << ": " << cistern_last_error());
                if (status != CISTERN_OK) {
                    ++failures;
                    ASSERT_NE(symbol, "");
                    expect_intact();
                    ASSERT_OK(attempt());
                }
                expect_done();
                if (symbol.empty()) break;
            }
            EXPECT_GT(failures, 0U);
        }
    }

    void fill() { cargo.emplace(*from, 5, 1100 * kib); }
    void expect_at_home() const { EXPECT_TRUE(cargo->is_whole_in(*from)); }

    void expect_suspended() const {
        void *ptr = nullptr;
        EXPECT_FAILS(cistern_alloc(from->get(), 1, 0, &ptr), CISTERN_BUSY);
        EXPECT_EQ(from->stats().held_bytes, 0U);
    }

    std::optional<Cargo> cargo;
    Relocation map{nullptr, cistern_relocation_destroy};
};

class FaultsInOnePool : public Faults {};

TEST_P(Faults, InAMigration) {
    if (gpus.empty()) GTEST_SKIP() << "neither has a driver";
    const auto migrate = [&] {
        cistern_relocation *made = nullptr;
        const cistern_status status = cistern_pool_migrate(from->get(), to->get(), nullptr, &made);
        map.reset(made);
        return status;
    };
    const auto expect_intact = [&] {
        expect_at_home();
        EXPECT_EQ(to->stats().live_blocks, 0U);
    };
    try_every_call([&] { fill(); }, migrate, expect_intact,
                   [&] {
                       EXPECT_TRUE(cargo->after(map).is_whole_in(*to));
                       EXPECT_EQ(from->stats().live_blocks, 0U);
                   });
}

TEST_P(FaultsInOnePool, InASuspend) {
    // The second time, its buffer is pinned.
    for (const auto &[rounds_before, options] :
         {std::pair{0, std::string{}}, {1, ""}, {0, folder.options()}}) {
        const auto prepare = [&, again = rounds_before != 0] {
            fill();
            if (again) require(cistern_pool_suspend(from->get(), nullptr));
            require(cistern_pool_resume(from->get(), nullptr));
        };
        const char *text = options.c_str();
        try_every_call(
            prepare, [&] { return cistern_pool_suspend(from->get(), text); },
            [&] { expect_at_home(); },
            [&] {
                expect_suspended();
                ASSERT_OK(cistern_pool_resume(from->get(), nullptr));
                expect_at_home();
            });
    }
}

TEST_P(FaultsInOnePool, InASuspendThatDropsTheContents) {
    const auto prepare = [&] {
        require(cistern_pool_resume(from->get(), nullptr));
        require(cistern_pool_reset(from->get()));
        fill();
    };
    try_every_call(
        prepare, [&] { return cistern_pool_suspend(from->get(), "contents=drop"); },
        [&] { expect_at_home(); }, [&] { ASSERT_OK(cistern_pool_resume(from->get(), nullptr)); });
}

TEST_P(FaultsInOnePool, InAResume) {
    for (const char *options : {"", "device=1"}) {
        const auto prepare = [&] {
            fill();
            require(cistern_pool_suspend(from->get(), nullptr));
        };
        const auto expect_intact = [&] {
            expect_suspended();
            EXPECT_EQ(from->provider_info().device, 0);
        };
        try_every_call(
            prepare, [&] { return cistern_pool_resume(from->get(), options); }, expect_intact,
            [&] { expect_at_home(); });
    }
}

TEST_P(FaultsInOnePool, InASave) {
    const auto prepare = [&] {
        fill();
        write_file(path, "the one before");
    };
    const auto expect_intact = [&] {
        expect_at_home();
        EXPECT_EQ(file_bytes(path), "the one before");
        EXPECT_EQ(folder.entry_count(), 1);
    };
    try_every_call(
        prepare, [&] { return cistern_pool_save(from->get(), path.c_str(), nullptr); },
        expect_intact, [&] { EXPECT_TRUE(cargo->after(loaded(*to, path)).is_whole_in(*to)); });
}

TEST_P(FaultsInOnePool, InALoad) {
    fill();
    require(cistern_pool_save(from->get(), path.c_str(), nullptr));
    for (const char *options : {"", "addresses=original"}) {
        const auto load = [&] {
            cistern_relocation *made = nullptr;
            const cistern_status status =
                cistern_pool_load(from->get(), path.c_str(), options, &made);
            map.reset(made);
            return status;
        };
        try_every_call([] {}, load, [&] { EXPECT_EQ(from->stats().live_blocks, 0U); },
                       [&] { EXPECT_TRUE(cargo->after(map).is_whole_in(*from)); });
    }
}

INSTANTIATE_TEST_SUITE_P(, Faults, every_pair_of_vendors());
INSTANTIATE_TEST_SUITE_P(
    , FaultsInOnePool,
    testing::Combine(testing::Values(Pair{Backend::simulated_cuda, "pool=heap"},
                                     Pair{Backend::simulated_hip7, "pool=heap,virtual_memory=on"},
                                     Pair{Backend::simulated_level_zero,
                                          "pool=heap,backing=moving"}),
                     testing::Values(Pair{{}, "pool=heap"})));

}  // namespace
}  // namespace cistern::test
