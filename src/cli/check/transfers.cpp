// Copies, fills, hints and registration.
#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

std::string repeated(const std::string &unit, size_t size) {
    std::string bytes = unit;
    while (bytes.size() < size) bytes += bytes.substr(0, size - bytes.size());
    return bytes;
}

// From the host through three blocks, the second in the other pool. The bytes around must stay.
void relay(Trial &trial, cistern_pool *other, size_t size) {
    const std::string data = pattern(size, 0);
    const char *source = data.data();
    Blocks blocks;
    for (const size_t offset : {1U, 3U, 5U}) {
        char *block = trial.alloc_painted(offset + size + 1, offset, offset == 3 ? other : nullptr);
        must(cistern_copy(block + offset, source, size), "copy to a block");
        source = blocks.emplace_back(block) + offset;
    }
    for (const size_t offset : {1U, 3U, 5U}) {
        expect_bytes(blocks[offset / 2],
                     pattern(offset + size + 1, offset).replace(offset, size, data),
                     "a copy is wrong");
    }
    trial.release(blocks);
}

void refuse_overruns(Trial &trial, size_t size) {
    char *block = trial.alloc_many(2, size)[0];
    const size_t usable = usable_size(block);
    std::string host = pattern(usable, 2);
    void *stream = trial.stream(0);
    trial.paint(block, usable, 1);
    const auto refuse = [](cistern_status status) {
        must_refuse(status, CISTERN_INVALID_ARGUMENT, "a transfer past the end of a block");
    };
    refuse(cistern_copy(block + 1, host.data(), usable));
    refuse(cistern_copy_async(host.data(), block + 1, usable, stream));
    refuse(cistern_fill_async(block + 2, "ab", 2, usable, stream));
    trial.synchronize(stream);
    trial.expect_paint(block, usable, 1, "in a refused transfer");
    trial.expect_paint(host.data(), usable, 2, "in a refused transfer");
}

// Each step needs the one before, and the fill's pattern is gone before it runs.
void chain_transfers(Trial &trial, void *stream, size_t period) {
    const size_t size = period * 21 + 4;
    std::string unit = pattern(period, period);
    const std::string expected = "head" + repeated(unit, size - 4);
    std::string result(size, '-');
    char *first = trial.alloc_on(stream, size);
    char *second = trial.alloc_on(stream, size + 1);
    queue_fill(first, '-', size, stream);
    must(cistern_copy_async(first, "head", 4, stream), "queue a copy");
    must(cistern_fill_async(first + 4, unit.data(), period, size - 4, stream), "queue a fill");
    unit.assign(period, '?');
    must(cistern_copy_async(second + 1, first, size, stream), "queue a copy");
    trial.release_on(stream, first);
    must(cistern_copy_async(result.data(), second + 1, size, stream), "queue a copy");
    trial.release_on(stream, second);
    trial.synchronize(stream);
    expect_bytes(result.data(), expected, "transfers on one stream did not run in order");
}

}  // namespace

void check_copies(Trial &trial) {
    trial.needs_contents();
    for (const size_t size : {size_t{1000}, 3 * mib})
        relay(trial, trial.pool(), trial.fitted(size, 8) + 1);
    std::vector<std::string> specs = trial.subject.other_specs;
    specs.push_back(trial.subject.twin_spec);
    for (const std::string &spec : specs) {
        cistern_pool *other = trial.open_neighbour(spec);
        for (const size_t size : {size_t{1}, size_t{4099}, mib + 3})
            relay(trial, other, trial.fitted(size, 8));
    }
    for (const size_t size : trial.two_sizes()) refuse_overruns(trial, size);
}

void check_fills(Trial &trial) {
    trial.needs_contents();
    const size_t most = trial.fitted(150'000, 8);
    for (const size_t period : {1U, 2U, 3U, 4U, 7U, 8U, 16U, 1000U, 70'001U}) {
        if (period > most) return;
        const std::string unit = pattern(period, period);
        for (const size_t size : {period, 2 * period, (most / period + 1) * period}) {
            char *block = trial.alloc(size + 9);
            for (const size_t offset : {0U, 1U, 2U, 4U, 8U}) {
                trial.paint(block, size + 9, 0);
                must(cistern_fill(block + offset, unit.data(), period, size), "fill a block");
                expect_bytes(block,
                             pattern(size + 9, 0).replace(offset, size, repeated(unit, size)),
                             formatted("a fill with %zu bytes is wrong", period));
            }
            trial.release(block);
        }
    }
}

void check_streams(Trial &trial) {
    trial.needs_contents();
    for (void *stream : {trial.stream(0), trial.stream(1)}) {
        for (const size_t period : {1U, 3U, 4U, 8U, 5001U})
            chain_transfers(trial, stream, trial.fitted(period, 256));
    }
    // Each round's block is freed before its work has run, and may be the next round's.
    trial.reopen(kit::align_up(trial.fitted(4 * mib, 1), trial.info().granularity_bytes));
    const size_t rounds = trial.subject.kind == CISTERN_MEMORY_HOST ? 200 : 1000;
    const size_t sample_bytes = trial.fitted(64, 4 * rounds);
    char *samples =
        trial.alloc_in(trial.open_neighbour(trial.subject.twin_spec), rounds * sample_bytes);
    std::string expected;
    for (size_t round = 0; round < rounds; ++round) {
        // The two streams take turns, at first of two rounds each.
        void *stream = trial.stream(1 + (round < 100 ? round / 2 : round) % 2);
        const size_t size =
            std::max(trial.fitted(round % 3 == 0 ? 100 * kib : 2 * kib, 16), sample_bytes);
        char *block = trial.alloc_on(stream, size);
        queue_fill(block, static_cast<char>(round), size, stream);
        must(cistern_copy_async(samples + expected.size(), block + size - sample_bytes,
                                sample_bytes, stream),
             "queue a copy");
        trial.release_on(stream, block);
        expected.append(sample_bytes, static_cast<char>(round));
        if (round % (round < 100 ? 23 : 7) == 0) trial.synchronize(stream);
    }
    for (void *stream : {trial.stream(1), trial.stream(2)}) trial.synchronize(stream);
    expect_bytes(samples, expected, "a fill and a copy on one stream did not carry their data");
}

void check_hints(Trial &trial) {
    if (trial.info().kind != CISTERN_MEMORY_MANAGED) skip("hints are for managed memory");
    trial.needs(CISTERN_FEATURE_HINTS);
    const size_t size = trial.fitted(3 * mib, 4);
    char *block = trial.alloc(size);
    void *stream = trial.stream(1);
    std::string reason;
    bool has_followed = false;
    // The provider may decline some, such as a prefetch to the host.
    const auto hint = [&](cistern_status status, const char *action) {
        if (status == CISTERN_UNSUPPORTED)
            reason = cistern_last_error();
        else
            must(status, action);
        has_followed = has_followed || status == CISTERN_OK;
    };
    for (const int32_t device : {trial.info().device, CISTERN_DEVICE_HOST}) {
        // All of the block, then a range that starts and ends inside pages.
        for (const size_t margin : {size_t{0}, size / 3}) {
            char *start = block + margin;
            const size_t length = size - 2 * margin;
            trial.paint(block, size, margin);
            hint(cistern_prefetch(start, length, device, stream), "prefetch");
            trial.synchronize(stream);
            for (int advice = CISTERN_ADVICE_READ_MOSTLY;
                 advice <= CISTERN_ADVICE_UNSET_ACCESSED_BY; ++advice) {
                hint(cistern_advise(start, length, static_cast<cistern_advice>(advice), device),
                     "give advice");
            }
            trial.expect_paint(block, size, margin, "after a prefetch and advice");
        }
    }
    if (!has_followed) skip(reason);
}

void check_registration(Trial &trial) {
    trial.needs(CISTERN_FEATURE_REGISTRATION);
    trial.needs_contents();
    const size_t size = trial.fitted(mib, 4);
    char *block = trial.alloc(size);
    void *stream = trial.stream(1);
    // Some drivers pin only whole pages.
    const size_t page_bytes = host_page_bytes();
    const size_t pinned_bytes = kit::align_up(size, page_bytes);
    std::string room(pinned_bytes + page_bytes, '\0');
    char *host = room.data() + page_bytes - address_of(room.data()) % page_bytes;
    pattern(size, 1).copy(host, size);
    // The second time shows that the first has been undone.
    for (size_t round = 0; round < 2; ++round) {
        must_or_skip(cistern_host_register(trial.pool(), host, pinned_bytes),
                     "register host memory");
        trial.paint(block, size, 2);
        must(cistern_copy_async(block, host, size, stream), "copy from registered memory");
        trial.synchronize(stream);
        must(cistern_host_unregister(host), "unregister host memory");
        trial.expect_paint(block, size, 1, "on its way from registered memory");
    }
}

}  // namespace cistern::cli
