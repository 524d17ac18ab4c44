// The conformance suite: what every pool must do on every provider. pairs.cpp lists who takes it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "test/support/gpu_pool.hpp"

namespace cistern::test {

// Where the memory comes from: the backend's provider or os, a buffer of such memory, a file, or
// the provider numa.
enum class Source { own, fixed, file, numa };

struct Pair {
    std::optional<Backend> backend;  // none for the host
    std::string keys;
    simulated::Profile profile = {};
    Source source = Source::own;
};

void PrintTo(const Pair &pair, std::ostream *out);

// One from a slab and one placed by itself, in pools that tell them apart.
inline constexpr size_t small_and_large[]{1000, 300 * kib};

// Null; or, where the running test's vendor has no default stream, one that stands in for it.
void *default_stream();

class EveryPool : public testing::TestWithParam<Pair> {
protected:
    void SetUp() override;
    void TearDown() override;

    [[nodiscard]] std::string spec(const std::string &more_keys = "") const;
    // The same with no slack, where the pool has that key.
    [[nodiscard]] std::string tight_spec(const std::string &more_keys = "") const {
        return spec(more_keys) + (GetParam().keys.starts_with("pool=heap") ? ",slack=0%" : "");
    }
    // Replaces the pool with one that has this limit.
    void limit_to(size_t bytes);

    // Pinning is slow and managed memory can be scarce, so those kinds get less.
    [[nodiscard]] size_t plenty_bytes() const {
        return kind == CISTERN_MEMORY_HOST || kind == CISTERN_MEMORY_DEVICE ? 64 * mib : 8 * mib;
    }

    std::shared_ptr<Gpu> gpu;  // null for the host
    std::optional<OpenPool> pool;
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;

private:
    [[nodiscard]] void *new_buffer(size_t size) const;

    mutable std::vector<std::shared_ptr<void>> buffers_;  // for the provider fixed
};

class EveryGpuPool : public EveryPool {
protected:
    static constexpr uint8_t old_value = 0xaa;
    static constexpr uint8_t new_value = 0xcc;
    static constexpr size_t limit_bytes = 4 * mib;

    void TearDown() override;

    [[nodiscard]] void *new_stream();
    void destroy(void *stream);
    // Holds the stream's later work back for long enough to expose a missing dependency. It ends by
    // itself, so a pool that waits on the host does not hang.
    void stall(void *stream);
    // Whether the work behind the latest stall has been waited for. A real stream may count as busy
    // for a
    // moment after its last event has passed.
    [[nodiscard]] bool was_waited_for(void *stream) const {
        return gpu->simulation() != nullptr ? gpu->is_idle(stream) : stalls_.back()->released();
    }
    // Ends the stalls and waits for all work.
    void finish();

    // Runs the scenario for several sizes, on a live block of a pool that is full to its limit.
    void with_one_block_to_spare(const std::function<void(char *block, size_t size)> &scenario);
    // Queues a write of old_value behind a stall.
    void write_late(char *block, size_t size, void *stream);
    // Allocates and writes on the stream, lets it run first, and checks that the write lasts.
    void expect_next_owner_is_safe(size_t size, void *stream);

private:
    std::vector<void *> streams_;
    std::vector<std::unique_ptr<Stall>> stalls_;
};

}  // namespace cistern::test
