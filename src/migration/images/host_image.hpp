// An image in host memory. All of it throws Error.
//
// The driver copies straight to and from it. New memory is what takes the time, so each thread
// faults in and pins its next chunk while the driver fills its last.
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
    static constexpr size_t chunk_bytes = size_t{32} << 20;

    void resize(size_t size);
    [[nodiscard]] HostBuffer &chunk_at(size_t offset) const {
        return *chunks_[offset / chunk_bytes];
    }

    std::vector<std::unique_ptr<HostBuffer>> chunks_;
    size_t size_ = 0;
};

}  // namespace cistern::migration
