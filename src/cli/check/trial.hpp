// A fresh pool for one check, and the steps that checks are made of.
#pragma once

#include <algorithm>
#include <array>
#include <cistern/plugin/kit.hpp>
#include <map>
#include <set>

#include "src/cli/check/subject.hpp"
#include "src/cli/handles.hpp"

namespace cistern::cli {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Blocks = std::vector<char *>;

inline constexpr size_t kib = 1024;
inline constexpr size_t mib = 1024 * kib;

// A step that goes wrong fails the check. No destructor cleans up: a second fault there would hide
// the first. Only the const steps are for several threads at once.
class Trial {
public:
    explicit Trial(const Subject &tried);

    // Runs the check, and closes unless it failed. A remark is thrown as the detail of a pass.
    void run(void (*check)(Trial &trial));
    // For thrift, which the built-in pools have and a sound pool may lack. The first one is kept.
    void remark_unless(bool holds, const std::string &remark);
    // Runs the steps under a small limit, if the pool can have it. To run out is worth a remark.
    void under_limit(size_t limit, const Steps &steps);

    // Destroys the streams, frees the blocks and closes the pools.
    void close();
    // Replaces the pool with a new one, under a lower limit if one is given.
    void reopen(std::optional<size_t> limit = std::nullopt);
    // Closes the neighbour before it, which must be empty.
    cistern_pool *open_neighbour(const std::string &spec);

    [[nodiscard]] cistern_pool *pool() const { return pool_; }
    [[nodiscard]] cistern_provider *provider() const { return cistern_pool_provider(pool_); }
    [[nodiscard]] cistern_provider_info info() const { return describe(provider()); }
    [[nodiscard]] cistern_stats stats() const { return stats_of(pool_); }
    // The most that a check may have the pool hold.
    [[nodiscard]] size_t room_bytes() const { return room_bytes_; }
    // wanted, or what is at most this share of the room; never 0.
    [[nodiscard]] size_t fitted(size_t wanted, size_t shares) const {
        return std::clamp(room_bytes_ / shares, size_t{1}, wanted);
    }
    // A small size and a large one, for pools that tell them apart.
    [[nodiscard]] std::array<size_t, 2> two_sizes() const {
        return {fitted(1000, 16), fitted(300 * kib, 16)};
    }
    // Pinning is slow and managed memory can be scarce, so those kinds get less.
    [[nodiscard]] bool is_dear() const {
        return subject.kind == CISTERN_MEMORY_PINNED || subject.kind == CISTERN_MEMORY_MANAGED;
    }
    [[nodiscard]] size_t plenty_bytes() const { return fitted(is_dear() ? 8 * mib : 64 * mib, 8); }

    // These skip the check, with the reason.
    void needs(cistern_feature feature) const;
    void needs_room(size_t bytes) const;
    void needs_contents() const;  // memory that can be touched or copied

    // Judges the status of an allocation. Running out is a skip where memory is scarce.
    void must_allocate(cistern_status status, size_t size) const;
    char *alloc(size_t size, size_t alignment = 0) { return alloc_in(pool_, size, alignment); }
    char *alloc_in(cistern_pool *pool, size_t size, size_t alignment = 0);
    char *alloc_on(void *stream, size_t size);
    char *alloc_painted(size_t size, uint64_t seed, cistern_pool *pool = nullptr);
    Blocks alloc_many(size_t count, size_t size);
    // Allocates until the pool, which must have a limit, refuses. The caller adopts the blocks.
    [[nodiscard]] Blocks exhaust(size_t size) const;
    void release(void *block);
    void release(const Blocks &blocks);
    void release_on(void *stream, void *block);
    // For blocks that a check gains or loses by other calls.
    char *adopt(void *block);
    Blocks adopt(Blocks blocks);
    void forget(void *block) { blocks_.erase(block); }

    void expect_live(size_t blocks, size_t bytes) const;
    // What the pool holds afterwards.
    size_t trim(size_t keep_bytes = 0) const;
    // With no block live, a trim should leave nothing.
    void trim_all();

    // Number 0 is the default stream, if the vendor has one. Others are made at their first use.
    void *stream(size_t number);
    void synchronize(void *stream) const;

    // Writes pattern(size, seed). Where the contents are out of reach, these two do nothing.
    void paint(void *block, size_t size, uint64_t seed) const;
    // when completes "a block lost its data ...", as in "in a trim".
    void expect_paint(const void *block, size_t size, uint64_t seed, const char *when) const;

    const Subject &subject;

private:
    void find_room();

    cistern_pool *pool_ = nullptr;
    cistern_pool *neighbour_ = nullptr;
    std::optional<size_t> limit_;
    size_t room_bytes_;
    bool reaches_contents_ = false;
    std::set<void *> blocks_;
    std::map<size_t, void *> streams_;
    std::string remark_;
};

// The live block around an address; all zeros if there is none.
cistern_block_info block_at(const void *ptr);
size_t usable_size(const void *block);

// Bytes, none of them zero, that depend on the seed and on the offset.
std::string pattern(size_t size, uint64_t seed);
// Fails with the cause, and the first byte that differs.
void expect_bytes(const void *ptr, const std::string &expected, const std::string &cause);

inline void queue_fill(void *ptr, char value, size_t size, void *stream) {
    must(cistern_fill_async(ptr, &value, 1, size, stream), "queue a fill");
}

inline std::string size_text(size_t bytes) {
    return kit::SizeText{bytes}.c_str();
}

inline uintptr_t address_of(const void *ptr) {
    return reinterpret_cast<uintptr_t>(ptr);
}

}  // namespace cistern::cli
