#include "src/migration/images/host_image.hpp"

#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/core/base/error.hpp"
#include "src/platform/capacity.hpp"
#include "src/platform/memory.hpp"

namespace cistern::migration {

bool HostImage::resize(size_t size) {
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
    return missing_bytes != 0;
}

void HostImage::write(const CopyWorkers &workers, const Layout &layout, size_t size,
                      bool serves_again) {
    if (is_pinned_ && !serves_again) chunks_.clear();
    const bool is_ready = !resize(size) && is_pinned_;
    const bool is_remote = needs_driver(*workers.source);
    is_pinned_ = is_remote && serves_again;
    if (is_ready) return rewrite_pinned(workers, layout);
    if (is_pinned_) return write_pinned(workers, layout);
    workers.run(size, part_bytes, is_remote, [&](Worker &worker, size_t offset, size_t bytes) {
        if (!is_remote) return worker.gather(layout, offset, bytes, address_of(offset));
        worker.begin_gather(layout, offset, bytes, worker.buffer());
        fault_in(address_of(offset), bytes);
        worker.finish();
        std::memcpy(address_of(offset), worker.buffer(), bytes);
    });
}

// Whoever faults in the last of a chunk sends it on.
void HostImage::write_pinned(const CopyWorkers &workers, const Layout &layout) {
    std::vector<std::atomic<size_t>> ready_bytes(chunks_.size());
    workers.run(size_, part_bytes, false, [&](Worker &worker, size_t offset, size_t bytes) {
        const size_t start = kit::align_down(offset, chunk_bytes);
        fault_in(address_of(offset), bytes);
        if ((ready_bytes[start / chunk_bytes] += bytes) == bytes_of_chunk_at(start))
            worker.begin_gather(layout, start, bytes_of_chunk_at(start),
                                pinned_chunk_at(start, *workers.source));
    });
}

void HostImage::rewrite_pinned(const CopyWorkers &workers, const Layout &layout) {
    queue_chunks(*workers.source, workers.progress, [&](Mover &mover, size_t offset, size_t bytes) {
        mover.gather(layout, offset, bytes, pinned_chunk_at(offset, *workers.source));
    });
}

char *HostImage::pinned_chunk_at(size_t start, cistern_provider &provider) {
    chunks_[start / chunk_bytes]->pin(provider);
    return address_of(start);
}

// The driver maps the later pages while it copies to the earlier ones.
void HostImage::read(const CopyWorkers &workers, const Layout &layout,
                     const Prepare &prepare) const {
    const auto lead = [&](size_t offset, size_t bytes) {
        layout.visit(offset, bytes, [&](size_t, const char *address, size_t size) {
            prepare(reinterpret_cast<uintptr_t>(address) + size);
        });
    };
    const auto queue = [&](Mover &mover, size_t offset, size_t bytes) {
        lead(offset, bytes);
        mover.scatter(layout, offset, bytes, address_of(offset));
    };
    if (is_pinned_) return queue_chunks(*workers.target, workers.progress, queue);
    const bool is_remote = needs_driver(*workers.target);
    const auto send = [&](Worker &worker, size_t offset, size_t bytes) {
        if (!is_remote) return worker.begin_scatter(layout, offset, bytes, address_of(offset));
        std::memcpy(worker.buffer(), address_of(offset), bytes);
        worker.send_buffer(layout, offset, bytes);
    };
    workers.run(size_, slice_bytes, is_remote, send, lead);
}

void HostImage::queue_chunks(cistern_provider &provider, Progress &progress,
                             const Queue &queue) const {
    // Each wait leaves the link idle for a moment.
    constexpr size_t reported_bytes = 4 * chunk_bytes;
    Mover mover{provider};
    size_t queued_bytes = 0;
    for (size_t offset = 0; offset < size_; offset += chunk_bytes) {
        queue(mover, offset, bytes_of_chunk_at(offset));
        queued_bytes += bytes_of_chunk_at(offset);
        if (!progress.is_heard() || queued_bytes < reported_bytes) continue;
        mover.wait();
        progress.advance(std::exchange(queued_bytes, 0));
    }
    mover.wait();
    progress.advance(queued_bytes);
}

void HostImage::discard(size_t threads) {
    if (is_pinned_) return;
    Progress unheard{nullptr, size_};
    CopyWorkers{nullptr, nullptr, threads, unheard}.run(
        size_, chunk_bytes, false, [&](Worker & /*worker*/, size_t start, size_t /*bytes*/) {
            platform::discard_pages(address_of(start), chunks_[start / chunk_bytes]->size());
        });
}

}  // namespace cistern::migration
