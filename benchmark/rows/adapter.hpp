// How the rows call an allocator. Each row is a template, so every call is as direct as a user's.
//
// An adapter is a Player's allocator whose free also takes the size. It is constructed from the
// program's configuration, gives all its memory back when destroyed, and derives from OnHost or
// OnGpu. It may have these:
//     bool query(const void *pointer);   // whether the pointer is in a live block
//     cistern_stats stats();
//     static bool in_device_memory();    // if not, its stats give its footprint
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "benchmark/gpu.hpp"
#include "benchmark/harness.hpp"

namespace cistern::benchmark {

struct OnHost {
    static constexpr bool on_gpu = false;
    static void synchronize(void * /*stream*/) {}
};

template <typename Allocator>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Allocator &allocator) {
    throw replay::Failure(allocator.error());
}

template <typename Allocator>
[[gnu::always_inline]] inline void *allocate(Allocator &allocator, size_t size,
                                             void *stream = nullptr) {
    void *block;
    if (!allocator.allocate(size, stream, &block)) fail(allocator);
    return block;
}

template <typename Allocator>
[[gnu::always_inline]] inline void release(Allocator &allocator, void *block, size_t size,
                                           void *stream = nullptr) {
    if (!allocator.free(block, stream, size)) fail(allocator);
}

// Created streams; on the host, which has none, as many nulls.
template <typename Allocator>
std::vector<void *> streams_for(size_t count) {
    return Allocator::on_gpu ? created_streams(count) : std::vector<void *>(count);
}

// Blocks that a row keeps live.
template <typename Allocator>
class LiveBlocks {
public:
    struct Block {
        void *start;
        uint32_t size;
        uint32_t stream;
    };

    // All its own memory is resident from here on.
    LiveBlocks(Allocator &allocator, size_t capacity, std::vector<void *> streams)
        : allocator_(allocator), blocks_(capacity), streams_(std::move(streams)) {
        blocks_.clear();
    }
    LiveBlocks(const LiveBlocks &) = delete;
    LiveBlocks &operator=(const LiveBlocks &) = delete;

    // In order of address: in any other, an allocator with a linear free list takes minutes.
    ~LiveBlocks() {  // NOLINT(bugprone-exception-escape): a failed wait ends the benchmark
        std::ranges::sort(blocks_, {}, &Block::start);
        for (const Block &block : blocks_) {
            allocator_.free(block.start, streams_[block.stream], block.size);
        }
        for (void *stream : streams_) allocator_.synchronize(stream);
    }

    // The streams take turns.
    void *add(uint32_t size) {
        const auto stream = static_cast<uint32_t>(blocks_.size() % streams_.size());
        blocks_.push_back({allocate(allocator_, size, streams_[stream]), size, stream});
        return blocks_.back().start;
    }

    Block *data() { return blocks_.data(); }
    void *const *streams() { return streams_.data(); }

private:
    Allocator &allocator_;
    std::vector<Block> blocks_;
    std::vector<void *> streams_;
};

using Random = std::mt19937;

struct Sizes {
    uint32_t least;
    uint32_t most;
    bool uniform = false;  // else each doubling is as likely as the next

    uint32_t draw(Random &random) const {
        const double fraction = std::ldexp(static_cast<double>(random()), -32);
        const double low = least;
        return static_cast<uint32_t>(uniform ? low + fraction * (most - low)
                                             : low * std::pow(most / low, fraction));
    }
};

}  // namespace cistern::benchmark
