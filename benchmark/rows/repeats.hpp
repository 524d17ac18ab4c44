// How often a pass is repeated. An allocator that sends large blocks to the driver needs seconds
// for one, and would take most of a run.
#pragma once

#include "benchmark/rows/stopwatch.hpp"

namespace cistern::benchmark {

class Repeats {
public:
    Repeats(size_t least, size_t most) : least_(least), most_(most) {}

    // Whether to begin another.
    bool next() {
        if (count_ >= least_ && (count_ == most_ || Clock::now() > deadline_)) return false;
        ++count_;
        return true;
    }

    // Those begun.
    [[nodiscard]] size_t count() const { return count_; }

private:
    size_t least_;
    size_t most_;
    size_t count_ = 0;
    Clock::time_point deadline_ = Clock::now() + std::chrono::milliseconds{1500};
};

}  // namespace cistern::benchmark
