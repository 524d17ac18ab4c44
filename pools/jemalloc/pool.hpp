// The jemalloc pool. jemalloc places the blocks, and the pool adds the limit, look-up and checks.
#pragma once

#include <optional>

#include "pools/common/thread_gate.hpp"
#include "pools/jemalloc/arenas.hpp"
#include "pools/jemalloc/recent.hpp"

namespace cistern::jemalloc {

class Pool {
public:
    Pool(const cistern_pool_args &args, const Library &library, size_t page_bytes);

    // The pool's ops.
    static cistern_status create(const cistern_pool_args *args, void **pool);
    void destroy();
    cistern_status alloc(void *thread, size_t size, size_t alignment, void **ptr);
    cistern_status free(void *thread, const cistern_range *range, void *ptr);
    static cistern_status query(void *pool, const cistern_range *range, const void *ptr,
                                void **base, size_t *size);
    void count(size_t *live_blocks, size_t *live_bytes);
    cistern_status reset();
    cistern_status trim(size_t keep_bytes);
    void *attach();
    void detach(void *thread);
    void pause();
    void resume();
    void walk(void (*visit)(const cistern_block_record *, void *), void *data);
    int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment);

private:
    // A thread calls jemalloc inside its gate, or under the pool's lock.
    struct alignas(64) Thread : pools::ThreadGate {
        Thread(const cistern_services &services, size_t room_bytes)
            : ThreadGate{services}, recent{room_bytes} {}

        // What it has allocated less what it has freed, which may wrap.
        void count(size_t block_count, size_t byte_count) {
            blocks.store(blocks.load(std::memory_order_relaxed) + block_count,
                         std::memory_order_relaxed);
            bytes.store(bytes.load(std::memory_order_relaxed) + byte_count,
                        std::memory_order_relaxed);
        }

        unsigned arena = 0;
        int flags = no_cache_flag;
        std::atomic<size_t> blocks{0};
        std::atomic<size_t> bytes{0};
        Segment *segment = nullptr;  // where its last block was
        std::optional<unsigned> cache;
        Thread *previous = nullptr;
        Thread *next = nullptr;
        RecentBlocks recent;
    };

    // A block as jemalloc is asked for it.
    struct Request {
        SizeClass size_class;
        size_t size;
        int flags;
    };

    class Stopped;

    static Request request_for(size_t size, size_t alignment);
    void *take(Thread &thread, Request request);
    bool put_back(Thread &thread, Segment &segment, void *ptr) const;
    void release(const Thread &thread, void *ptr, size_t size) const;
    void flush_recent(Thread &thread) const;
    cistern_status alloc_in_jemalloc(Thread *own, size_t size, size_t alignment, void **ptr);
    cistern_status alloc_slowly(Thread *thread, size_t size, size_t alignment, void **ptr);
    cistern_status free_slowly(const cistern_range *range, void *ptr);
    cistern_status try_alloc(Thread &thread, size_t size, size_t alignment, void *&ptr);
    cistern_status alloc_anyhow(size_t size, size_t alignment, void *&ptr);
    cistern_status alloc_lone(size_t size, size_t alignment, void *&ptr);
    cistern_status free_lone(Segment *segment);
    cistern_status give_back(size_t keep_bytes);
    void add_up(size_t &blocks, size_t &bytes) const;

    const cistern_services &services_;
    cistern_pool *owner_;
    const cistern_provider_info &info_;
    const Library library_;
    Segments segments_;
    Arenas arenas_{services_, library_, segments_};
    // Only calls under the lock raise it, and the others may ask for no more.
    std::atomic<size_t> largest_alignment_{0};

    alignas(64) kit::Lock lock_;
    support::List<Thread> threads_;
    // It stands for any thread under the lock, and for those that are gone.
    Thread locked_{services_, 0};
};

}  // namespace cistern::jemalloc
