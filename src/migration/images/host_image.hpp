// An image in host memory. All of it throws Error.
//
// New memory is what takes the time, so all threads fault it in together. If it is to serve again,
// each chunk is then pinned, and the driver copies straight to and from it. Pinning and unpinning
// each take as long as the copy, so an image for one use goes through the threads' buffers.
#pragma once

#include <algorithm>
#include <memory>

#include "src/migration/copy_workers.hpp"

namespace cistern::migration {

class HostImage {
public:
    // Is told the end of what is about to be written, for addresses that must be mapped first.
    using Prepare = std::function<void(uintptr_t end)>;

    void write(const CopyWorkers &workers, const Layout &layout, size_t size, bool serves_again);
    void read(const CopyWorkers &workers, const Layout &layout, const Prepare &prepare) const;
    // Threads give unpinned memory back sooner than its end would.
    void discard(size_t threads);

private:
    static constexpr size_t chunk_bytes = size_t{128} << 20;
    // Of new memory: one huge page. More would together overflow the processor's cache.
    static constexpr size_t part_bytes = size_t{2} << 20;

    // Whether it has taken new memory.
    bool resize(size_t size);
    void write_pinned(const CopyWorkers &workers, const Layout &layout);
    void rewrite_pinned(const CopyWorkers &workers, const Layout &layout);
    char *pinned_chunk_at(size_t start, cistern_provider &provider);
    // With nothing to fault in or to copy on the host, one thread keeps the link busy.
    using Queue = std::function<void(Mover &, size_t offset, size_t bytes)>;
    void queue_chunks(cistern_provider &provider, Progress &progress, const Queue &queue) const;
    [[nodiscard]] size_t bytes_of_chunk_at(size_t start) const {
        return std::min(chunk_bytes, size_ - start);
    }
    [[nodiscard]] char *address_of(size_t offset) const {
        return chunks_[offset / chunk_bytes]->data() + offset % chunk_bytes;
    }

    std::vector<std::unique_ptr<HostBuffer>> chunks_;
    size_t size_ = 0;
    bool is_pinned_ = false;
};

}  // namespace cistern::migration
