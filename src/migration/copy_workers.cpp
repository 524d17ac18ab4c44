#include "src/migration/copy_workers.hpp"

#include <condition_variable>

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

Worker::Worker(cistern_provider *source, cistern_provider *target, size_t buffer_bytes)
    : buffer_bytes_{buffer_bytes},
      buffer_count_{target != nullptr && needs_driver(*target) ? 2U : 1U} {
    if (source != nullptr) source_.emplace(*source);
    if (target != nullptr) target_.emplace(*target);
    if (buffer_bytes == 0) return;
    buffers_ = std::make_unique<HostBuffer>(buffer_count_ * buffer_bytes);
    fault_in(buffers_->data(), buffers_->size());
    for (cistern_provider *provider : {source, target}) {
        if (provider != nullptr && needs_driver(*provider)) buffers_->pin(*provider);
    }
}

void Worker::gather(const Layout &layout, size_t from, size_t size, char *host) {
    begin_gather(layout, from, size, host);
    source_->wait();
}

void Worker::begin_gather(const Layout &layout, size_t from, size_t size, char *host) {
    source_->wait();
    source_->gather(layout, from, size, host);
}

void Worker::begin_scatter(const Layout &layout, size_t from, size_t size, const char *host) {
    target_->wait();
    target_->scatter(layout, from, size, host);
}

void Worker::send_buffer(const Layout &layout, size_t from, size_t size) {
    begin_scatter(layout, from, size, buffer());
    turn_ = (turn_ + 1) % buffer_count_;
}

void Worker::finish() {
    if (source_) source_->wait();
    if (target_) target_->wait();
}

namespace {

// Deals an image's parts out to the threads, as far as it has been opened.
class Parts {
public:
    Parts(size_t image_bytes, size_t part_bytes)
        : image_bytes_{image_bytes}, part_bytes_{part_bytes} {}

    [[nodiscard]] size_t size_at(size_t offset) const {
        return std::min(part_bytes_, image_bytes_ - offset);
    }

    void open_below(size_t end) {
        const std::lock_guard lock{mutex_};
        open_bytes_ = end;
        changed_.notify_all();
    }

    // The offset of the next; nothing at the end, and after a failure.
    std::optional<size_t> take() {
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [this] {
            return failure_ != nullptr || next_ < open_bytes_ || next_ >= image_bytes_;
        });
        if (failure_ != nullptr || next_ >= image_bytes_) return std::nullopt;
        return std::exchange(next_, next_ + part_bytes_);
    }

    template <typename Step>
    void attempt(Step step) try {
        step();
    } catch (...) {
        const std::lock_guard lock{mutex_};
        if (failure_ == nullptr) failure_ = std::current_exception();
        changed_.notify_all();
    }

    // Once the threads have stopped.
    void throw_failure() const {
        if (failure_ != nullptr) std::rethrow_exception(failure_);
    }

private:
    const size_t image_bytes_;
    const size_t part_bytes_;
    std::mutex mutex_;
    std::condition_variable changed_;
    size_t open_bytes_ = 0;
    size_t next_ = 0;
    std::exception_ptr failure_;
};

}  // namespace

void CopyWorkers::run(size_t image_bytes, size_t part_bytes, bool has_buffers, const Work &work,
                      const Lead &lead) const {
    if (image_bytes == 0) return;
    Parts parts{image_bytes, part_bytes};
    std::atomic<size_t> unreported_bytes{0};
    const auto work_through = [&](bool reports) {
        Worker worker{source, target, has_buffers ? parts.size_at(0) : 0};
        while (const std::optional<size_t> offset = parts.take()) {
            work(worker, *offset, parts.size_at(*offset));
            unreported_bytes += parts.size_at(*offset);
            if (reports) progress.advance(unreported_bytes.exchange(0));
        }
        worker.finish();
    };

    // A worker takes as long to set up as to work through several slices.
    constexpr size_t least_slices_each = 8;
    const size_t count = std::min(slice_count(image_bytes) / least_slices_each, most_threads);
    std::vector<std::thread> threads;
    threads.reserve(count);
    try {
        while (threads.size() + 1 < count)
            threads.push_back(platform::start_quiet_thread(
                "cistern-copy", [&] { parts.attempt([&] { work_through(false); }); }));
    } catch (const std::exception &) {
        // Those that did start do the work.
    }
    parts.attempt([&] {
        for (size_t offset = 0; lead && offset < image_bytes; offset += part_bytes) {
            lead(offset, parts.size_at(offset));
            parts.open_below(offset + 1);
        }
        parts.open_below(image_bytes);
        work_through(true);
    });
    for (std::thread &thread : threads) thread.join();
    parts.throw_failure();
    progress.advance(unreported_bytes);
}

}  // namespace cistern::migration
