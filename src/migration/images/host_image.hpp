// An image in host memory. All of it throws Error.
//
// Pinning takes far longer than one copy, so a new image is filled through the workers's buffers.
// Only one that is used again is pinned, and from then on the driver copies straight to and from
// it.
#pragma once

#include <memory>

#include "src/migration/copy_workers.hpp"

namespace cistern::migration {

class HostImage {
public:
    // Is told the end of what is about to be written, for addresses that must be mapped first.
    using Prepare = std::function<void(uintptr_t end)>;

    void write(const CopyWorkers &workers, const Layout &layout, size_t size);
    void read(const CopyWorkers &workers, const Layout &layout, const Prepare &prepare) const;

private:
    static constexpr size_t chunk_bytes = 16 * slice_bytes;

    struct Chunk {
        explicit Chunk(size_t size) : buffer{size} {}

        HostBuffer buffer;
        bool was_used = false;
    };

    void resize(size_t size);
    [[nodiscard]] char *at(size_t offset) const {
        return chunks_[offset / chunk_bytes]->buffer.data() + offset % chunk_bytes;
    }
    // Calls queue(mover, offset, size) on each pinned chunk, and waits for the copies.
    template <typename Queue>
    void copy_pinned(cistern_provider &provider, Progress &progress, Queue queue) const;

    std::vector<std::unique_ptr<Chunk>> chunks_;
    size_t size_ = 0;
    size_t pinned_bytes_ = 0;  // its first so many; a whole number of chunks, or all of it
};

}  // namespace cistern::migration
