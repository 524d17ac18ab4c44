#include "src/migration/images/host_image.hpp"

#include <cistern/plugin/kit.hpp>

#include "src/core/base/error.hpp"
#include "src/platform/capacity.hpp"

namespace cistern::migration {

void HostImage::resize(size_t size) {
    size_t kept = 0;
    while (kept < chunks_.size() && kept * chunk_bytes < size &&
           chunks_[kept]->size() >= std::min(chunk_bytes, size - kept * chunk_bytes))
        ++kept;
    chunks_.resize(kept);
    size_ = size;

    // The kernel would promise the memory, and then kill the process for touching it.
    const size_t missing_bytes = size - std::min(size, kept * chunk_bytes);
    if (const size_t available_bytes =
            missing_bytes == 0 ? 0 : platform::read_capacity().available_bytes;
        missing_bytes > available_bytes) {
        core::check(core::fail(
            CISTERN_OUT_OF_MEMORY,
            "the live blocks take %s more of host memory, and %s is free; use contents=file",
            kit::SizeText{missing_bytes}.c_str(), kit::SizeText{available_bytes}.c_str()));
    }
    for (size_t offset = kept * chunk_bytes; offset < size; offset += chunk_bytes)
        chunks_.push_back(std::make_unique<HostBuffer>(std::min(chunk_bytes, size - offset)));
}

void HostImage::write(const CopyWorkers &workers, const Layout &layout, size_t size) {
    resize(size);
    const bool is_remote = needs_driver(*workers.source);
    workers.run(size, chunk_bytes, false, [&](Worker &worker, size_t offset, size_t bytes) {
        HostBuffer &chunk = chunk_at(offset);
        if (is_remote) chunk.pin(*workers.source);
        worker.begin_gather(layout, offset, bytes, chunk.data());
    });
}

void HostImage::read(const CopyWorkers &workers, const Layout &layout,
                     const Prepare &prepare) const {
    if (!needs_driver(*workers.target)) {
        prepare(UINTPTR_MAX);
        return workers.run(size_, chunk_bytes, false,
                           [&](Worker &worker, size_t offset, size_t bytes) {
                               worker.scatter(layout, offset, bytes, chunk_at(offset).data());
                           });
    }
    // The driver maps the later pages while it copies to the earlier ones. Each wait leaves the
    // link idle for a moment.
    constexpr size_t reported_bytes = 16 * chunk_bytes;
    Mover mover{*workers.target};
    size_t queued_bytes = 0;
    for (size_t offset = 0; offset < size_; offset += chunk_bytes) {
        const size_t bytes = std::min(chunk_bytes, size_ - offset);
        layout.visit(offset, bytes, [&](size_t, const char *address, size_t size) {
            prepare(reinterpret_cast<uintptr_t>(address) + size);
        });
        mover.scatter(layout, offset, bytes, chunk_at(offset).data());
        queued_bytes += bytes;
        if (!workers.progress.is_heard() || queued_bytes < reported_bytes) continue;
        mover.wait();
        workers.progress.advance(std::exchange(queued_bytes, 0));
    }
    mover.wait();
    workers.progress.advance(queued_bytes);
}

}  // namespace cistern::migration
