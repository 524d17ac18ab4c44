// An earlier owner's queued work must never reach the next owner of its memory. One stream, held
// back by large fills, still has to write blocks that are freed, and the pool has no others to
// give.
#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

constexpr char old_value = '\xaa';
constexpr char new_value = '\xcc';

enum class Handover { to_a_stream, to_the_host, recorded };

struct Race {
    Trial &trial;
    size_t spare_bytes = kit::align_up(trial.fitted(2 * mib, 8), trial.info().granularity_bytes);
    size_t ballast_bytes =
        std::max(trial.fitted(64 * mib, 4) / spare_bytes, size_t{1}) * spare_bytes;
    size_t fill_count = 1;
    void *ballast = nullptr;
    void *slow = nullptr;
    void *quick = nullptr;

    void begin() {
        trial.needs_room(ballast_bytes + spare_bytes);
        trial.reopen(ballast_bytes + spare_bytes);
        const cistern_status status = cistern_alloc(trial.pool(), ballast_bytes, 0, &ballast);
        if (status == CISTERN_OUT_OF_MEMORY)
            skip(std::string{"it needs a pool that works under a limit: "} + cistern_last_error());
        trial.must_allocate(status, ballast_bytes);
        trial.adopt(ballast);
        slow = trial.stream(1);
        quick = trial.stream(2);
    }

    void hold_back() const {
        for (size_t fill = 0; fill < fill_count; ++fill)
            queue_fill(ballast, 0, ballast_bytes, slow);
    }

    // Finds how many fills hold a stream back for long enough. A pass would mean nothing where one
    // stream cannot overtake another, so that is tried first, with no pool in between.
    void calibrate() {
        begin();
        char *block = trial.alloc(1);
        char last = 0;
        for (;; fill_count *= 2) {
            const auto start = Clock::now();
            hold_back();
            queue_fill(block, old_value, 1, slow);
            queue_fill(block, new_value, 1, quick);
            trial.synchronize(quick);
            const auto overtaken = Clock::now();
            trial.synchronize(slow);
            const auto end = Clock::now();
            must(cistern_copy(&last, block, 1), "read a block");
            if (last == old_value && end - overtaken >= 10ms) return;
            if (fill_count >= 4096 || end - start >= 250ms) break;
        }
        if (last != old_value) skip("no stream ever overtook another, so a fault could not show");
    }

    void run(size_t size, Handover handover, const std::string &story) {
        begin();
        const Blocks old_blocks = trial.adopt(trial.exhaust(size));
        // Fewer, so that the pool need not wait for want of the last one.
        Blocks new_blocks((old_blocks.size() + 1) / 2);
        if (new_blocks.empty()) skip("the pool has no room beside the block that delays a stream");
        hold_back();
        for (char *block : old_blocks) queue_fill(block, old_value, size, slow);
        for (char *block : old_blocks) {
            if (handover == Handover::recorded)
                must(cistern_record_stream(block, slow), "record a stream");
            trial.release_on(handover == Handover::recorded ? quick : slow, block);
        }
        for (char *&block : new_blocks) {
            block =
                handover == Handover::to_the_host ? trial.alloc(size) : trial.alloc_on(quick, size);
            queue_fill(block, new_value, size, quick);
        }
        for (void *stream : {quick, slow}) trial.synchronize(stream);
        for (char *block : new_blocks) {
            expect_bytes(block, std::string(size, new_value),
                         "the last owner's work overwrote a block that was " + story);
        }
    }
};

}  // namespace

void check_stream_order(Trial &trial) {
    trial.needs(CISTERN_FEATURE_STREAMS);
    trial.needs(CISTERN_FEATURE_TRANSFERS);
    Race race{trial};
    race.calibrate();
    for (const size_t size : {race.spare_bytes / 64, race.spare_bytes / 2}) {
        race.run(size, Handover::to_a_stream, "freed on one stream and allocated on another");
        race.run(size, Handover::to_the_host, "freed on a stream and allocated with no stream");
        race.run(size, Handover::recorded,
                 "recorded on one stream, and freed and allocated on another");
    }
}

}  // namespace cistern::cli
