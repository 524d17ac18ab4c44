#include "src/migration/copy_workers.hpp"

#include <list>

#include "src/core/pool/pool.hpp"
#include "src/platform/process.hpp"

namespace cistern::migration {

Progress::Progress(cistern_pool *pool, size_t total_bytes)
    : pool_{pool}, total_bytes_{total_bytes} {
    if (const auto *set = pool == nullptr ? nullptr : pool->extensions.find<ProgressCallback>()) {
        const std::lock_guard lock{core::locks::tables};
        callback_ = set->callback;
        user_data_ = set->user_data;
    }
    if (is_heard()) callback_(pool_, 0, total_bytes_, user_data_);
}

void Progress::advance(size_t bytes) {
    done_bytes_ += bytes;
    if (is_heard() && bytes != 0) callback_(pool_, done_bytes_, total_bytes_, user_data_);
}

Worker::Worker(cistern_provider *source, cistern_provider *target, size_t buffer_bytes) {
    if (source != nullptr) source_.emplace(*source);
    if (target != nullptr) target_.emplace(*target);
    if (buffer_bytes == 0) return;
    buffer_ = std::make_unique<HostBuffer>(buffer_bytes);
    for (cistern_provider *provider : {source, target}) {
        if (provider != nullptr && needs_driver(*provider)) buffer_->pin(*provider);
    }
}

void Worker::gather(const Layout &layout, size_t from, size_t size, char *host) {
    begin_gather(layout, from, size, host);
    finish();
}

void Worker::begin_gather(const Layout &layout, size_t from, size_t size, char *host) {
    finish();
    source_->gather(layout, from, size, host);
}

void Worker::finish() {
    if (source_) source_->wait();
}

void Worker::scatter(const Layout &layout, size_t from, size_t size, const char *host) {
    target_->scatter(layout, from, size, host);
    target_->wait();
}

void CopyWorkers::run(size_t image_bytes, size_t part_bytes, bool has_buffers,
                      const Work &work) const {
    if (image_bytes == 0) return;
    // A worker takes as long to set up as to work through several slices.
    constexpr size_t least_slices_each = 8;
    std::list<Worker> workers;
    while (workers.size() <
           std::clamp<size_t>(slice_count(image_bytes) / least_slices_each, 1, most_threads))
        workers.emplace_back(source, target, has_buffers ? std::min(part_bytes, image_bytes) : 0);

    std::atomic<size_t> next_offset{0};
    std::atomic<size_t> unreported_bytes{0};
    std::atomic<bool> has_failed{false};
    std::exception_ptr failure;
    const auto work_through = [&](Worker &worker, bool reports) {
        try {
            for (size_t offset = 0;
                 !has_failed && (offset = next_offset.fetch_add(part_bytes)) < image_bytes;) {
                const size_t size = std::min(part_bytes, image_bytes - offset);
                work(worker, offset, size);
                unreported_bytes += size;
                if (reports) progress.advance(unreported_bytes.exchange(0));
            }
            worker.finish();
        } catch (...) {
            if (!has_failed.exchange(true)) failure = std::current_exception();
        }
    };

    std::vector<std::thread> threads;
    threads.reserve(workers.size());
    try {
        for (auto worker = std::next(workers.begin()); worker != workers.end(); ++worker)
            threads.push_back(platform::start_quiet_thread(
                "cistern-copy", [&, worker] { work_through(*worker, false); }));
    } catch (const std::exception &) {
        // Those that did start do the work.
    }
    work_through(workers.front(), true);
    for (std::thread &thread : threads) thread.join();
    if (failure != nullptr) std::rethrow_exception(failure);
    progress.advance(unreported_bytes);
}

}  // namespace cistern::migration
