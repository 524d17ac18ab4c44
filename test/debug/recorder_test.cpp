// CISTERN_TRACE. A process has one trace, so each test records in a forked child.
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "src/replay/reader.hpp"
#include "test/debug/listener.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

enum Column { thread, seconds, action, pointer, size, stream, alignment, pool_number, held, label };

std::string contents_of(const fs::path &path) {
    std::ostringstream text;
    text << std::ifstream{path}.rdbuf();
    return text.str();
}

// Some columns of each row, with spaces between them.
Lines rows_of(const fs::path &path, std::initializer_list<Column> columns) {
    EXPECT_NO_THROW(replay::parse_trace(contents_of(path), path));
    std::istringstream text{contents_of(path)};
    Lines rows;
    std::string line;
    std::getline(text, line);
    EXPECT_EQ(line, "# cistern trace 1");
    for (std::getline(text, line); std::getline(text, line);) {
        std::istringstream row{line.substr(0, line.rfind(','))};  // without its stack
        Lines fields(label + 1);
        for (size_t index = 0; index <= label; ++index)
            std::getline(row, fields[index], index == label ? '\n' : ',');
        if (fields[action] == "open") fields[label].resize(3);
        std::string &chosen = rows.emplace_back();
        for (const Column column : columns) {
            if (!fields[column].empty()) chosen += (chosen.empty() ? "" : " ") + fields[column];
        }
    }
    return rows;
}

class Recording : public testing::Test {
protected:
    Recording() { fs::create_directory(folder); }
    ~Recording() override { fs::remove_all(folder); }

    static void record(const fs::path &to, const std::function<void()> &body) {
        const VariableScope variable{"CISTERN_TRACE", to.c_str()};
        ASSERT_TRUE(passes_in_fork(body));
    }

    [[nodiscard]] std::vector<fs::path> other_files() const {
        std::vector<fs::path> others{fs::directory_iterator{folder}, {}};
        std::erase(others, path);
        return others;
    }

    const fs::path folder = testing::TempDir() + "recording." + std::to_string(getpid());
    const fs::path path = folder / "job.csv";
};

TEST_F(Recording, HasEachEventWithWhatWasAskedFor) {
    record(path, [] {
        const OpenPool pool{"os,limit=16MiB"};
        char *block = pool.alloc(1000, 64);
        require(cistern_block_set_label(block, "a \"b\",\nc"));
        void *none = nullptr;
        EXPECT_FAILS(cistern_alloc(pool.get(), 16 * mib, 0, &none), CISTERN_OUT_OF_MEMORY);
        EXPECT_FAILS(cistern_free(block + 1), CISTERN_UNKNOWN_POINTER);
        require(cistern_free(block));
        pool.alloc(7);
    });
    EXPECT_EQ(rows_of(path, {action, size, alignment, pool_number, label}),
              (Lines{"open 1 \"os", "allocate 1000 64 1", R"(label 1 "a ""b"", c")",
                     "allocate failure 16777216 16 1", "free 1000 1", "allocate 7 16 1", "free 7 1",
                     "close 1"}));
}

TEST_F(Recording, FollowsHeldBytesThroughASuspendAndAMigration) {
    record(path, [] {
        const OpenPool from{"os,slack=0%"};
        const OpenPool to{"os,pool=direct"};
        require(cistern_block_set_label(from.alloc(4 * mib), "x"));
        require(cistern_pool_suspend(from.get(), nullptr));
        require(cistern_pool_resume(from.get(), nullptr));
        require(cistern_pool_migrate(from.get(), to.get(), nullptr, nullptr));
    });
    EXPECT_EQ(rows_of(path, {action, pool_number, held}),
              (Lines{"open 1 0", "open 2 0", "allocate 1 4194304", "label 1 4194304", "hold 1 0",
                     "hold 1 4194304", "allocate 2 4194304", "label 2 4194304", "free 1 4194304",
                     "hold 1 0", "free 2 0", "close 2 0", "close 1 0"}));
}

TEST_F(Recording, TellsStreamsApart) {
    record(path, [] {
        const auto gpu = open_gpu(Backend::simulated_cuda);
        const OpenPool pool{gpu->spec("debug=on")};
        require(cistern_free_async(pool.alloc_on(gpu->create_stream(), 100), nullptr));
    });
    const Lines rows = rows_of(path, {action, size, stream});
    ASSERT_EQ(rows.size(), 4U);
    EXPECT_TRUE(rows[1].starts_with("allocate 100 0x") && rows[1] != "allocate 100 0x0") << rows[1];
    EXPECT_EQ(rows[2], "free 100 0x0");
}

TEST_F(Recording, StaysInOrderWhileThreadsReuseEachOthersAddresses) {
    record(path, [] {
        const OpenPool pool{"os,pool=direct"};
        std::vector<std::jthread> threads;
        for (int count = 0; count < 4; ++count) {
            threads.emplace_back([&] {
                for (int round = 0; round < 1000; ++round) EXPECT_OK(cistern_free(pool.alloc(10)));
            });
        }
    });
    const Lines rows = rows_of(path, {action});
    EXPECT_EQ(std::ranges::count(rows, "allocate"), 4000);
    EXPECT_EQ(std::ranges::count(rows, "free"), 4000);
}

TEST_F(Recording, AForkedChildHasAFileOfItsOwnThatStartsWithWhatItInherited) {
    record(path, [] {
        Listener log;
        const OpenPool pool{"os"};
        char *block = pool.alloc(100);
        require(cistern_block_set_label(block, "kept"));
        EXPECT_TRUE(passes_in_fork([] {}));
        EXPECT_TRUE(passes_in_fork([&] {
            require(cistern_free(block));
            EXPECT_TRUE(says(log.take(), "job." + std::to_string(getpid()) + ".csv"));
        }));
    });
    ASSERT_EQ(other_files().size(), 1U);
    const Lines start{"open \"os", "allocate 100", "label \"kept\"", "free 100"};
    EXPECT_EQ(rows_of(other_files()[0], {action, size, label}), start);
    EXPECT_EQ(rows_of(path, {action}).size(), start.size() + 1);
}

TEST_F(Recording, TakesAnEmptyFileButNeverWritesOverAnother) {
    std::ofstream{path}.close();
    const auto job = [] {
        const Listener quiet;
        OpenPool{"os"}.alloc(1);
    };
    record(path, job);
    const std::string first = contents_of(path);
    EXPECT_TRUE(other_files().empty());
    record(path, job);
    EXPECT_EQ(contents_of(path), first);
    EXPECT_EQ(other_files().size(), 1U);
}

TEST_F(Recording, PutsTheProcessNumberWhereTheNameAsks) {
    record(folder / "rank-%p.csv", [&] {
        const OpenPool pool{"os"};
        EXPECT_TRUE(fs::exists(folder / ("rank-" + std::to_string(getpid()) + ".csv")));
    });
}

TEST_F(Recording, AFileThatCannotBeWrittenIsAWarningAndTheProgramGoesOn) {
    for (const fs::path &bad : {folder / "absent" / "job.csv", folder}) {
        record(bad, [&] {
            Listener log;
            const OpenPool pool{"os"};
            EXPECT_OK(cistern_free(pool.alloc(1)));
            EXPECT_TRUE(says(log.take(), "nothing is traced, for " + bad.string()));
        });
    }
}

TEST_F(Recording, ABooleanIsNoFileName) {
    record("off", [] { EXPECT_OK(try_open("os")); });
    record("on", [] { EXPECT_INVALID(try_open("os"), {"must name a file"}); });
    EXPECT_FALSE(fs::exists("off") || fs::exists("on"));
}

TEST_F(Recording, ThePoolsSpecOpensAgain) {
    record(path, [] { require(try_open("os,slack=2.5%,limit=1G,debug=on")); });
    const std::string text = contents_of(path);
    const size_t start = text.find('"') + 1;
    const OpenPool again{text.substr(start, text.find('"', start) - start)};
    EXPECT_EQ(again.json(), OpenPool{"os,slack=2.5%,limit=1G,debug=on,backing=moving"}.json());
}

TEST_F(Recording, AnAllocationIsNoCancellationPoint) {
    record(path, [] {
        const OpenPool pool{"os"};
        std::thread{[&] {
            pthread_cancel(pthread_self());
            EXPECT_OK(cistern_free(pool.alloc(1)));
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
        }}.join();
        EXPECT_EQ(pool.stats().live_blocks, 0U);
    });
}

TEST_F(Recording, AFullDiskLeavesOnlyWholeRows) {
    record(path, [] {
        Listener log;
        const rlimit limit{8000, 8000};
        setrlimit(RLIMIT_FSIZE, &limit);
        const OpenPool pool{"os"};
        free_all(pool.alloc_many(400, 10));
        EXPECT_TRUE(says(log.take(), "ends early: File too large"));
    });
    EXPECT_TRUE(contents_of(path).ends_with('\n'));
    EXPECT_GT(rows_of(path, {action}).size(), 10U);
}

TEST_F(Recording, NeverWritesToAFileThatHasTakenItsDescriptor) {
    const fs::path theirs = folder / "theirs";
    record(path, [&] {
        Listener log;
        const OpenPool pool{"os"};
        std::FILE *file = std::fopen(theirs.c_str(), "w");
        for (int number = 3; number < 256; ++number) dup2(fileno(file), number);
        pool.alloc(1);
        EXPECT_TRUE(says(log.take(), "the program has closed the file"));
    });
    EXPECT_EQ(contents_of(theirs), "");
}

}  // namespace
}  // namespace cistern::test
