// An earlier owner's queued work must never reach the next owner of its memory. One stream, held
// back by large fills, still has to write blocks that are freed, and the pool has no others to
// give.
#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

constexpr char old_value = '\xaa';
constexpr char new_value = '\xcc';

enum class Handover { to_a_stream, to_the_host, recorded };

constexpr std::pair<Handover, const char *> handovers[]{
    {Handover::to_a_stream, "freed on one stream and allocated on another"},
    {Handover::to_the_host, "freed on a stream and allocated with no stream"},
    {Handover::recorded, "recorded on one stream, and freed and allocated on another"}};

void queue_fill(void *block, char value, size_t size, void *stream) {
    must(cistern_fill_async(block, &value, 1, size, stream), "queue a fill");
}

class Race {
public:
    explicit Race(Trial &trial)
        : trial_{trial},
          unit_{kit::align_up(trial.fitted(2 * mib, 8), trial.info().granularity_bytes)},
          ballast_bytes_{std::max(trial.fitted(64 * mib, 4) / unit_, size_t{1}) * unit_} {
        trial.needs_room(ballast_bytes_ + unit_);
    }

    [[nodiscard]] size_t spare_bytes() const { return unit_; }

    // Finds how many fills hold a stream back for long enough. A pass would mean nothing where one
    // stream cannot overtake another, so that is tried first, with no pool in between.
    void calibrate() {
        begin();
        char *block = trial_.alloc(1);
        bool has_overtaken = false;
        for (fill_count_ = 1;; fill_count_ *= 2) {
            const auto start = Clock::now();
            hold_back();
            queue_fill(block, old_value, 1, slow_);
            queue_fill(block, new_value, 1, quick_);
            trial_.synchronize(quick_);
            const auto overtaken = Clock::now();
            trial_.synchronize(slow_);
            const auto end = Clock::now();
            char last = 0;
            must(cistern_copy(&last, block, 1), "read a block");
            has_overtaken = last == old_value;
            if (has_overtaken && end - overtaken >= 10ms) return;
            if (fill_count_ >= 4096 || end - start >= 250ms) break;
        }
        if (!has_overtaken) skip("no stream ever overtook another, so a fault could not show");
    }

    void run(Handover handover, const char *story, size_t size) {
        begin();
        const Blocks old_blocks = trial_.adopt(trial_.exhaust(size));
        // Fewer, so that the pool need not wait for want of the last one.
        Blocks new_blocks((old_blocks.size() + 1) / 2);
        if (new_blocks.empty()) skip("the pool has no room beside the block that delays a stream");

        hold_back();
        for (char *block : old_blocks) queue_fill(block, old_value, size, slow_);
        for (char *block : old_blocks) {
            if (handover == Handover::recorded) {
                must(cistern_record_stream(block, slow_), "record a stream");
            }
            trial_.release_on(handover == Handover::recorded ? quick_ : slow_, block);
        }
        for (char *&block : new_blocks) {
            block = handover == Handover::to_the_host ? trial_.alloc(size)
                                                      : trial_.alloc_on(quick_, size);
            queue_fill(block, new_value, size, quick_);
        }
        trial_.synchronize(quick_);
        trial_.synchronize(slow_);
        for (char *block : new_blocks) {
            expect_bytes(block, std::string(size, new_value),
                         std::string{"the last owner's work overwrote a block that was "} + story);
        }
    }

private:
    void begin() {
        trial_.reopen(ballast_bytes_ + unit_);
        void *ballast = nullptr;
        const cistern_status status = cistern_alloc(trial_.pool(), ballast_bytes_, 0, &ballast);
        if (status == CISTERN_OUT_OF_MEMORY) {
            skip(std::string{"it needs a pool that works under a limit: "} + cistern_last_error());
        }
        trial_.must_allocate(status, ballast_bytes_);
        ballast_ = trial_.adopt(ballast);
        slow_ = trial_.stream(1);
        quick_ = trial_.stream(2);
    }

    void hold_back() const {
        for (size_t fill = 0; fill < fill_count_; ++fill) {
            queue_fill(ballast_, 0, ballast_bytes_, slow_);
        }
    }

    Trial &trial_;
    size_t unit_;
    size_t ballast_bytes_;
    size_t fill_count_ = 0;
    char *ballast_ = nullptr;
    void *slow_ = nullptr;
    void *quick_ = nullptr;
};

}  // namespace

void check_stream_order(Trial &trial) {
    trial.needs(CISTERN_FEATURE_STREAMS);
    trial.needs(CISTERN_FEATURE_TRANSFERS);
    Race race{trial};
    race.calibrate();
    for (const auto &[handover, story] : handovers) {
        for (const size_t parts : {64U, 2U}) race.run(handover, story, race.spare_bytes() / parts);
    }
}

}  // namespace cistern::cli
