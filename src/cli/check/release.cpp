// Whether memory that a pool gives back really leaves the process. The pool's own count cannot
// tell: a driver may report success and keep the memory.
#include <thread>

#include "src/cli/check/checks.hpp"
#include "src/cli/check/host.hpp"

namespace cistern::cli {
namespace {

constexpr size_t least_bytes = 8 * mib;  // below this, a driver's own needs blur the figures
constexpr size_t rounds_to_accuse = 3;
constexpr size_t most_rounds = 6;

enum class Gauge { resident, device };
enum class Step { trim, close };

// What one round has shown.
struct Round {
    bool is_steady;  // nothing else moved the gauge while it was read
    int64_t returned_bytes;
};

class Experiment {
public:
    Experiment(Trial &trial, Step step, Gauge gauge)
        : trial_{trial},
          step_{step},
          gauge_{gauge},
          size_{trial.fitted(gauge == Gauge::device ? 128 * mib : 32 * mib, 2)},
          // The host's free memory lags, for the kernel keeps freed pages on lists of its own.
          can_accuse_{gauge == Gauge::resident ||
                      (trial.info().flags & CISTERN_PROVIDER_INTEGRATED) == 0},
          may_be_late_{(trial.info().flags & CISTERN_PROVIDER_RELEASES_LATE) != 0} {
        trial.needs_room(2 * least_bytes);
    }

    // Passes or fails, or else returns why this gauge cannot tell.
    std::optional<std::string> judge() {
        if (!used_bytes()) return std::string{"nothing tells "} + gauge_name();

        size_t kept_rounds = 0;
        for (size_t count = 0; count < most_rounds; ++count) {
            const Round round = play();
            if (!round.is_steady) continue;
            if (is_most(round.returned_bytes)) return std::nullopt;

            if (++kept_rounds < rounds_to_accuse) continue;
            if (!has_taken_) return gauge_name() + std::string{" does not show this memory"};
            if (!can_accuse_) return "the device shares the host's memory, whose figures lag";
            const auto returned = static_cast<size_t>(std::max<int64_t>(round.returned_bytes, 0));
            fail(formatted(
                "%s keeps memory: %s was written and released %zu times, and %s shows %s of it "
                "back",
                step_ == Step::trim ? "the provider or its driver"
                                    : "the pool, the provider or its driver",
                size_text(size_).c_str(), kept_rounds, gauge_name(), size_text(returned).c_str()));
        }
        return gauge_name() + std::string{" keeps changing, as when others use it"};
    }

private:
    [[nodiscard]] const char *gauge_name() const {
        return gauge_ == Gauge::resident ? "the process's resident memory"
                                         : "the device's free memory";
    }

    [[nodiscard]] bool is_most(int64_t bytes) const {
        return bytes >= static_cast<int64_t>(size_ / 4 * 3);
    }

    // Only differences mean anything.
    [[nodiscard]] std::optional<int64_t> used_bytes() const {
        if (gauge_ == Gauge::device) {
            // A provider may count for itself alone, so the pool's own is asked while it lasts.
            const auto available =
                available_bytes(step_ == Step::trim ? trial_.provider() : trial_.subject.witness);
            return available ? std::optional{-static_cast<int64_t>(*available)} : std::nullopt;
        }
        return resident_bytes();
    }

    int64_t read(bool &is_steady) const {
        const int64_t first = used_bytes().value_or(0);
        for (size_t again = 0; again < 2; ++again) {
            std::this_thread::sleep_for(2ms);
            const int64_t drift = std::abs(used_bytes().value_or(0) - first);
            is_steady = is_steady && drift <= static_cast<int64_t>(size_ / 16);
        }
        return first;
    }

    void release(char *block) {
        if (step_ == Step::close) return trial_.close();
        trial_.release(block);
        if (const size_t held_bytes = trial_.trim(); held_bytes >= size_) {
            skip("the pool still holds " + size_text(held_bytes) + " after a trim");
        }
    }

    Round play() {
        trial_.reopen();
        Round round{true, 0};
        const int64_t before = read(round.is_steady);
        char *block = trial_.alloc(size_);
        // Memory may come into being only when it is written.
        const unsigned char value = 0x5a;
        const cistern_status status = cistern_fill(block, &value, 1, size_);
        if (status != CISTERN_UNSUPPORTED) must(status, "fill a block");
        const int64_t full = read(round.is_steady);
        has_taken_ = has_taken_ || (round.is_steady && is_most(full - before));
        release(block);
        // A driver may finish a release in the background.
        const auto deadline = Clock::now() + (may_be_late_ ? 12s : has_taken_ ? 250ms : 0ms);
        while (Clock::now() < deadline && !is_most(full - used_bytes().value_or(0)))
            std::this_thread::sleep_for(2ms);
        round.returned_bytes = full - read(round.is_steady);
        may_be_late_ = may_be_late_ && !round.is_steady;
        return round;
    }

    Trial &trial_;
    Step step_;
    Gauge gauge_;
    size_t size_;
    bool can_accuse_;
    bool may_be_late_;  // Intel's driver takes 10 s, which only one round can afford
    // A provider that keeps memory for reuse is seen to take it in the first round alone.
    bool has_taken_ = false;
};

void check_release(Trial &trial, Step step) {
    const cistern_provider_info info = trial.info();
    if ((info.flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0) {
        skip("shared memory can outlive its mapping, where this process cannot measure it");
    }
    // Managed pages are wherever the driver has put them.
    std::vector<Gauge> gauges;
    if (info.kind == CISTERN_MEMORY_DEVICE || info.kind == CISTERN_MEMORY_MANAGED) {
        gauges.push_back(Gauge::device);
    }
    if (info.kind != CISTERN_MEMORY_DEVICE) gauges.push_back(Gauge::resident);
    std::string reasons;
    for (const Gauge gauge : gauges) {
        if (trial.pool() == nullptr) trial.reopen();
        const std::optional<std::string> reason = Experiment{trial, step, gauge}.judge();
        if (!reason) return;
        reasons.append(reasons.empty() ? "" : "; ").append(*reason);
    }
    skip(reasons);
}

}  // namespace

void check_release_on_trim(Trial &trial) {
    check_release(trial, Step::trim);
}

void check_release_on_close(Trial &trial) {
    check_release(trial, Step::close);
}

}  // namespace cistern::cli
