#include "src/migration/images/host_image.hpp"

#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/core/base/error.hpp"
#include "src/platform/capacity.hpp"

namespace cistern::migration {

void HostImage::resize(size_t size) {
    size_t kept = 0;
    while (kept < chunks_.size() && kept * chunk_bytes < size &&
           chunks_[kept]->buffer.size() >= std::min(chunk_bytes, size - kept * chunk_bytes))
        ++kept;
    chunks_.resize(kept);
    size_ = size;
    pinned_bytes_ = 0;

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
        chunks_.push_back(std::make_unique<Chunk>(std::min(chunk_bytes, size - offset)));
}

template <typename Queue>
void HostImage::copy_pinned(cistern_provider &provider, Progress &progress, Queue queue) const {
    // Each wait leaves the link idle for a moment.
    constexpr size_t reported_bytes = 8 * chunk_bytes;
    Mover mover{provider};
    size_t queued_bytes = 0;
    for (size_t offset = 0; offset < pinned_bytes_; offset += chunk_bytes) {
        const size_t size = std::min(chunk_bytes, pinned_bytes_ - offset);
        queue(mover, offset, size);
        queued_bytes += size;
        if (!progress.is_heard() || queued_bytes < reported_bytes) continue;
        mover.wait();
        progress.advance(std::exchange(queued_bytes, 0));
    }
    mover.wait();
    progress.advance(queued_bytes);
}

void HostImage::write(const CopyWorkers &workers, const Layout &layout, size_t size) {
    resize(size);
    const bool is_remote = needs_driver(*workers.source);
    for (const auto &chunk : chunks_) {
        if (!is_remote || !chunk->was_used || !chunk->buffer.pin(*workers.source)) break;
        pinned_bytes_ = std::min(size, pinned_bytes_ + chunk_bytes);
    }
    copy_pinned(*workers.source, workers.progress, [&](Mover &mover, size_t offset, size_t bytes) {
        mover.gather(layout, offset, bytes, at(offset));
    });
    workers.run(size - pinned_bytes_, [&](Worker &worker, size_t later, size_t bytes) {
        const size_t offset = pinned_bytes_ + later;
        worker.gather(layout, offset, bytes, is_remote ? worker.buffer() : at(offset));
        if (is_remote) std::memcpy(at(offset), worker.buffer(), bytes);
    });
    for (const auto &chunk : chunks_) chunk->was_used = true;
}

void HostImage::read(const CopyWorkers &workers, const Layout &layout,
                     const Prepare &prepare) const {
    // The driver maps the later pages while it copies to the earlier ones.
    copy_pinned(*workers.target, workers.progress, [&](Mover &mover, size_t offset, size_t bytes) {
        layout.visit(offset, bytes, [&](size_t, const char *address, size_t size) {
            prepare(reinterpret_cast<uintptr_t>(address) + size);
        });
        mover.scatter(layout, offset, bytes, at(offset));
    });
    prepare(UINTPTR_MAX);
    const bool is_remote = needs_driver(*workers.target);
    workers.run(size_ - pinned_bytes_, [&](Worker &worker, size_t later, size_t bytes) {
        const size_t offset = pinned_bytes_ + later;
        if (!layout.has_any(offset, bytes)) return;
        if (is_remote) std::memcpy(worker.buffer(), at(offset), bytes);
        worker.scatter(layout, offset, bytes, is_remote ? worker.buffer() : at(offset));
    });
}

}  // namespace cistern::migration
