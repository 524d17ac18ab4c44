// A Cistern pool as the Player's allocator.
#pragma once

#include <unordered_set>
#include <utility>
#include <vector>

#include "src/cli/handles.hpp"

namespace cistern::cli {

class PoolAllocator {
public:
    explicit PoolAllocator(const std::string &spec) : pool_(open_pool(spec)) {}

    bool allocate(size_t size, size_t alignment, void *stream, void **block) {
        return cistern_alloc_async(pool(), size, alignment, stream, block) == CISTERN_OK;
    }

    // What is left after a pass that failed.
    ~PoolAllocator() {
        for (cistern_partition *partition : partitions_) cistern_partition_release(partition);
    }

    bool allocate_in(size_t number, size_t size, size_t alignment, void **block) {
        partitions_.resize(std::max(partitions_.size(), number + 1));
        cistern_partition *&partition = partitions_[number];
        if (partition == nullptr && cistern_partition_create(pool(), &partition) != CISTERN_OK)
            return false;
        if (cistern_partition_alloc(partition, size, alignment, block) != CISTERN_OK) return false;
        in_partitions_.insert(*block);
        return true;
    }

    void release(size_t number) {
        if (number < partitions_.size())
            cistern_partition_release(std::exchange(partitions_[number], nullptr));
    }

    // A partition would not reuse a block that was freed on a stream.
    bool free(void *block, void *stream) {
        const bool is_plain = !in_partitions_.empty() && in_partitions_.erase(block) != 0;
        return (is_plain ? cistern_free(block) : cistern_free_async(block, stream)) == CISTERN_OK;
    }

    void attempt(size_t size) {
        void *block = nullptr;
        if (cistern_alloc(pool(), size, 0, &block) != CISTERN_OK) ++failed_attempts;
        cistern_free(block);
    }

    void synchronize(void *stream) { check(cistern_stream_synchronize(pool(), stream)); }

    static std::string error() { return cistern_last_error(); }

    cistern_pool *pool() { return pool_.get(); }

    bool read_stats(cistern_stats &stats) {
        stats.struct_size = sizeof stats;
        return cistern_pool_stats(pool(), &stats) == CISTERN_OK;
    }

    cistern_stats stats() {
        cistern_stats stats{};
        if (!read_stats(stats)) throw Failure(error());
        return stats;
    }

    size_t failed_attempts = 0;

private:
    Pool pool_;
    std::vector<cistern_partition *> partitions_;
    std::unordered_set<void *> in_partitions_;
};

}  // namespace cistern::cli
