// Whether memory that a pool gives back really leaves the process. The pool's own count cannot
// tell: a driver may report success and keep the memory.
#include <thread>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {
namespace {

constexpr size_t least_bytes = 8 * mib;  // below this, a driver's own needs blur the figures
constexpr size_t rounds_to_accuse = 3;
constexpr size_t most_rounds = 6;

enum class Step { trim, close };

// Only differences mean anything.
std::optional<int64_t> used_bytes(const Trial &trial, Step step, bool on_device) {
    if (!on_device) return resident_bytes();
    // A provider may count for itself alone, so the pool's own is asked while it lasts.
    const auto available =
        available_bytes(step == Step::trim ? trial.provider() : trial.subject.witness);
    return available ? std::optional{-static_cast<int64_t>(*available)} : std::nullopt;
}

void give_back(Trial &trial, Step step, char *block, size_t size) {
    if (step == Step::close) return trial.close();
    trial.release(block);
    const size_t held_bytes = trial.trim();
    if (held_bytes >= size) skip("the pool still holds " + size_text(held_bytes) + " after a trim");
}

// Passes or fails, or else returns why this gauge cannot tell.
std::optional<std::string> judge(Trial &trial, Step step, bool on_device, uint64_t flags) {
    const std::string gauge =
        on_device ? "the device's free memory" : "the process's resident memory";
    if (!used_bytes(trial, step, on_device)) return "nothing tells " + gauge;
    const size_t size = trial.fitted(on_device ? 128 * mib : 32 * mib, 2);
    const auto most = static_cast<int64_t>(size / 4 * 3);
    const auto glance = [&] { return used_bytes(trial, step, on_device).value_or(0); };
    // Intel's driver takes 10 s, which only one round can afford.
    bool may_be_late = (flags & CISTERN_PROVIDER_RELEASES_LATE) != 0;
    // A provider that keeps memory for reuse is seen to take it in the first round alone.
    bool has_taken = false;
    for (size_t round = 0, kept_rounds = 0; round < most_rounds; ++round) {
        bool is_steady = true;  // nothing else moves the gauge while it is read
        const auto read = [&] {
            const int64_t first = glance();
            for (size_t again = 0; again < 2; ++again) {
                std::this_thread::sleep_for(2ms);
                if (std::abs(glance() - first) > static_cast<int64_t>(size / 16)) is_steady = false;
            }
            return first;
        };
        trial.reopen();
        const int64_t before = read();
        char *block = trial.alloc(size);
        // Memory may come into being only when it is written.
        const cistern_status status = cistern_fill(block, "Z", 1, size);
        if (status != CISTERN_UNSUPPORTED) must(status, "fill a block");
        const int64_t full = read();
        has_taken = has_taken || (is_steady && full - before >= most);
        give_back(trial, step, block, size);
        // A driver may finish a release in the background.
        const auto deadline = Clock::now() + (may_be_late ? 12s : has_taken ? 250ms : 0ms);
        while (Clock::now() < deadline && full - glance() < most) std::this_thread::sleep_for(2ms);
        const int64_t returned = std::max<int64_t>(full - read(), 0);
        if (!is_steady) continue;
        if (returned >= most) return std::nullopt;
        may_be_late = false;
        if (++kept_rounds < rounds_to_accuse) continue;
        if (!has_taken) return gauge + " does not show this memory";
        // The host's free memory lags, for the kernel keeps freed pages on lists of its own.
        if (on_device && (flags & CISTERN_PROVIDER_INTEGRATED) != 0)
            return "the device shares the host's memory, whose figures lag";
        fail(
            formatted("%sthe provider or its driver keeps memory: %s was written and released %zu "
                      "times, and %s shows %s of it back",
                      step == Step::trim ? "" : "the pool, ", size_text(size).c_str(), kept_rounds,
                      gauge.c_str(), size_text(static_cast<size_t>(returned)).c_str()));
    }
    return gauge + " keeps changing, as when others use it";
}

void check_release(Trial &trial, Step step) {
    const uint64_t flags = trial.info().flags;
    if ((flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0)
        skip("shared memory can outlive its mapping, where this process cannot measure it");
    trial.needs_room(2 * least_bytes);
    const cistern_memory_kind kind = trial.subject.kind;
    const bool is_managed = kind == CISTERN_MEMORY_MANAGED;
    const auto doubt = judge(trial, step, is_managed || kind == CISTERN_MEMORY_DEVICE, flags);
    if (!doubt) return;
    if (!is_managed) skip(*doubt);
    // Managed pages are wherever the driver has put them.
    if (const auto second = judge(trial, step, false, flags)) skip(*doubt + "; " + *second);
}

}  // namespace

void check_release_on_trim(Trial &trial) {
    check_release(trial, Step::trim);
}

void check_release_on_close(Trial &trial) {
    check_release(trial, Step::close);
}

}  // namespace cistern::cli
