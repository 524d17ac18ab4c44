// The heap pool: its ops, and its lock. docs/internals/heap.md explains how its parts fit together.
#pragma once

#include "pools/heap/blocks/booths.hpp"
#include "pools/heap/supply/supplier.hpp"

namespace cistern::heap {

class Heap {
public:
    explicit Heap(const cistern_pool_args &args) : config_{args} {}

    // The last step of opening.
    cistern_status take_initial();

    // The pool's ops.
    void destroy();
    cistern_status alloc(void *thread, size_t size, size_t alignment, void **ptr);
    cistern_status free(void *thread, const cistern_range *range, void *ptr);
    cistern_status alloc_async(void *thread, size_t size, size_t alignment, void *stream,
                               void **ptr);
    cistern_status free_async(void *thread, const cistern_range *range, void *ptr, void *stream);
    cistern_status record_stream(const cistern_range *range, void *ptr, void *stream);
    cistern_status release_stream(void *stream);
    cistern_status begin_capture(void *stream, void **capture);
    cistern_status resume_capture(void *capture, void *stream);
    void end_capture(void *capture);
    void release_capture(void *capture);
    int32_t has_graphs();
    cistern_status create_partition(void **partition);
    cistern_status alloc_in_partition(void *partition, size_t size, size_t alignment,
                                      const cistern_range *range, void **ptr);
    void release_partition(void *partition);
    void count(size_t *live_blocks, size_t *live_bytes);
    size_t peak_bytes();
    void restart_peak();
    cistern_status resize(void *thread, const cistern_range *range, void **ptr,
                          const cistern_resize *request);
    cistern_status reset();
    cistern_status trim(size_t keep_bytes);
    void *attach();
    void detach(void *thread);
    void pause();
    void resume();
    void walk(void (*visit)(const cistern_block_record *, void *), void *data);
    int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment);
    cistern_status place(const cistern_block_record *const *blocks, size_t count);
    cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                  uintptr_t *shift);
    cistern_status rebind(const cistern_pool_args *args);

    [[nodiscard]] bool has_streams() const { return config_.streams != nullptr; }

    // The first rule that its structures break, or null. Any thread may call it at any time.
    const char *check_invariants();

private:
    cistern_status identify(Caller &caller) const;
    cistern_status open_bracket(void *stream, Capture *&capture);
    cistern_status alloc_for(Caller caller, size_t size, size_t alignment, void **ptr);
    cistern_status free_for(Caller caller, const cistern_range *range, void *ptr);
    cistern_status alloc_slowly(Caller caller, size_t size, size_t alignment, void **ptr);
    cistern_status free_slowly(Caller caller, const cistern_range *range, void *ptr);

    Config config_;
    HeapLock lock_;
    Parts parts_{config_};
    Booths booths_{config_, lock_, parts_.spans, parts_.large, parts_.caches};
    Reclaimer reclaimer_{parts_};
    Grower grower_{parts_, reclaimer_};
    Replacer replacer_{parts_, reclaimer_};
    Supplier supplier_{parts_, reclaimer_, grower_, replacer_};
};

}  // namespace cistern::heap
