// Drives a pool with seeded random calls, and holds each answer against a map of the live blocks.
//
// Each owner writes its own tag to its block, reads samples back in stream order, and scribbles on
// the block as its last act. So a missing dependency shows in the samples of one owner or the
// other.
#pragma once

#include <map>
#include <optional>
#include <random>

#include "test/support/gpu_pool.hpp"

namespace cistern::test {

class Model {
public:
    // gpu is a simulated one, or null for the host.
    Model(Gpu *gpu, const std::string &keys, uint64_t seed);
    Model(const Model &) = delete;
    Model &operator=(const Model &) = delete;
    ~Model();

    void step();
    // Checks all data, frees every block, and checks that all memory comes back.
    void finish();

    [[nodiscard]] size_t moved_pages() const { return pool_.stats().moved_pages; }

private:
    static constexpr uint8_t scribble = 0xff;
    static constexpr size_t sample_capacity = 64 * kib;
    static constexpr size_t most_blocks = 150;

    struct Block {
        size_t size = 0;             // usable
        std::optional<uint8_t> tag;  // what it holds once its stream has run
        std::optional<void *> user;  // the stream that it is tied to, if any
        bool has_work = false;       // this owner has queued work on that stream
        bool recorded = false;       // and the pool has been told
        bool spent = false;          // its last work may be pending, so it can only be freed
    };
    using Blocks = std::map<char *, Block>;
    using Entry = Blocks::value_type;

    void allocate();
    void reallocate();
    void use();
    void record();
    void free_any();
    void misuse();
    void query();
    void replace_stream();
    void release_stream();
    void run_stream();
    void trim();
    void reset();
    void check_data();
    void check_stats();

    bool granted(size_t size, cistern_status status);
    Block &admit(void *ptr, size_t size, size_t alignment);
    void forget(char *ptr);
    void free_block(Entry &entry);
    void sample(const Entry &entry);
    void write(Entry &entry, uint8_t value);
    void last_use(Entry &entry);
    void hand_to_pool(Entry &entry);
    void record_user(Entry &entry);
    void wait_for(Block &block);

    size_t below(size_t bound) { return random_() % bound; }
    size_t any_size();
    void *any_stream() { return streams_[below(streams_.size())]; }
    Entry &any_block();
    char *any_address();
    [[nodiscard]] const Entry *block_around(const char *address) const;

    Gpu *gpu_;
    std::string keys_;
    std::mt19937_64 random_;
    OpenPool pool_;
    OpenPool sample_pool_;
    char *samples_;
    std::string expected_samples_;
    std::vector<void *> streams_{nullptr};
    Blocks blocks_;
    std::vector<char *> freed_;
    size_t live_bytes_ = 0;
    size_t peak_held_bytes_ = 0;
};

}  // namespace cistern::test
