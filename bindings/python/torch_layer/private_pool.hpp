// What PyTorch calls a private pool: the memory of one or more graphs, or of a MemPool.
//
// Its blocks serve only each other, and torch.compile rewinds it to an earlier set of live blocks.
// So it places them itself, in segments that are live blocks of Cistern's until it has no users.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <map>

#include "pools.hpp"

namespace cistern::torch {

class PrivatePool {
public:
    // Small blocks are kept apart, or one that lives long would split the room of a large one.
    static bool is_small(size_t size) { return size <= size_t{1} << 20; }

    // The best fit among the stream's segments, or else the start of a new one.
    void *take(const PoolRef &source, size_t size, cudaStream_t stream) {
        char *best = nullptr;
        size_t best_bytes = SIZE_MAX;
        for (const auto &[base, segment] : segments_) {
            if (segment.stream != stream || segment.source != source || segment.size < size ||
                segment.is_for_small != is_small(size))
                continue;
            char *const end = base + segment.size;
            char *start = base;
            for (auto next = taken_.lower_bound(base); start != end; ++next) {
                const bool is_last = next == taken_.end() || next->first >= end;
                const auto bytes = static_cast<size_t>((is_last ? end : next->first) - start);
                if (bytes >= size && bytes < best_bytes)
                    std::tie(best, best_bytes) = std::pair{start, bytes};
                if (is_last) break;
                start = next->first + next->second;
            }
        }
        if (best == nullptr) best = add_segment(source, size, stream);
        place(best, size);
        return best;
    }

    void place(void *block, size_t size) { taken_[static_cast<char *>(block)] = size; }

    // One that other streams have used is held back until the device has been waited for.
    void put_back(void *block, bool was_shared) {
        was_shared ? held_back_.push_back(block) : void(taken_.erase(static_cast<char *>(block)));
    }

    [[nodiscard]] size_t held_back_count() const { return held_back_.size(); }

    // In these two, the device is idle.
    void release_held_back() {
        for (void *block : std::exchange(held_back_, {})) put_back(block, false);
    }

    void release_idle_segments() {
        std::erase_if(segments_, [this](const auto &entry) {
            const auto &[base, segment] = entry;
            const auto first = taken_.lower_bound(base);
            return (first == taken_.end() || first->first >= base + segment.size) &&
                   cistern_free(base) == CISTERN_OK;
        });
    }

    [[nodiscard]] bool is_empty() const { return segments_.empty(); }

    int users = 0;
    c10::MempoolId_t id;

private:
    struct Segment {
        size_t size;
        cudaStream_t stream;
        PoolRef source;
        bool is_for_small;
    };

    // A graph cannot wait for work outside it, so the segment has none pending.
    char *add_segment(const PoolRef &source, size_t size, cudaStream_t stream) {
        const size_t bytes = std::max(size, size_t{2} << 20);
        void *base = nullptr;
        check(cistern_alloc(source->get(), bytes, 0, &base));
        return segments_
            .emplace(static_cast<char *>(base), Segment{bytes, stream, source, is_small(size)})
            .first->first;
    }

    std::map<char *, Segment> segments_;
    std::map<char *, size_t> taken_;
    std::vector<void *> held_back_;
};

}  // namespace cistern::torch
