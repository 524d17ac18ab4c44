// Working through an image's slices on several threads. One thread cannot fault pages in, copy them
// or hash them as fast as a GPU's link delivers.
#pragma once

#include <cistern/migration.h>

#include <functional>
#include <optional>

#include "src/core/pool/pool.hpp"
#include "src/migration/mover.hpp"

namespace cistern::migration {

// What cistern_pool_set_progress_callback was given. Guarded by locks::tables.
struct ProgressCallback final : core::Extension {
    static inline constinit core::ExtensionType type{};

    cistern_progress_callback callback = nullptr;
    void *user_data = nullptr;
};

// Tells the pool's callback, if there is one. Only the calling thread may use it.
class Progress {
public:
    Progress(cistern_pool *pool, size_t total_bytes);

    [[nodiscard]] bool is_heard() const { return callback_ != nullptr; }
    void advance(size_t bytes);

private:
    cistern_pool *pool_;
    cistern_progress_callback callback_ = nullptr;
    void *user_data_ = nullptr;
    size_t total_bytes_;
    size_t done_bytes_ = 0;
};

// What one thread has: a way to copy out of one provider and into another, and maybe a buffer for
// one slice. A copy that has begun is done by the time that the next has, or finish returns.
class Worker {
public:
    Worker(cistern_provider *source, cistern_provider *target, size_t buffer_bytes);

    [[nodiscard]] char *buffer() const { return buffers_->data() + turn_ * buffer_bytes_; }

    void gather(const Layout &layout, size_t from, size_t size, char *host);
    void begin_gather(const Layout &layout, size_t from, size_t size, char *host);
    void begin_scatter(const Layout &layout, size_t from, size_t size, const char *host);
    // The next slice has another buffer, and so can be filled while this one is on its way.
    void send_buffer(const Layout &layout, size_t from, size_t size);
    void finish();

private:
    size_t buffer_bytes_;
    size_t buffer_count_;
    size_t turn_ = 0;
    std::unique_ptr<HostBuffer> buffers_;
    std::optional<Mover> source_;
    std::optional<Mover> target_;
};

struct CopyWorkers {
    cistern_provider *source;  // either may be null
    cistern_provider *target;
    size_t most_threads;
    Progress &progress;

    // Calls work(worker, offset, size) once for each slice. After a failure it starts no other, and
    // throws that Error once all have stopped.
    using Work = std::function<void(Worker &, size_t, size_t)>;
    void run(size_t image_bytes, const Work &work) const {
        run(image_bytes, slice_bytes, true, work);
    }
    // The calling thread first goes ahead of the others, with lead(offset, size) for each part.
    using Lead = std::function<void(size_t, size_t)>;
    void run(size_t image_bytes, size_t part_bytes, bool has_buffers, const Work &work,
             const Lead &lead = {}) const;
};

}  // namespace cistern::migration
