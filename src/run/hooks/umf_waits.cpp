// Unified Runtime reuses a small block at once. It gives a larger one to the driver, which waits
// for the work that uses it. Which work that is cannot be known here, so a free waits for all of
// it, for a while; a block that may still be in use after that is parked.
#include "src/run/hooks/umf_waits.hpp"

#include <cistern/cistern.h>
#include <cistern/umf.h>

#include "src/run/hooks/level_zero.hpp"
#include "src/umf/api.hpp"

namespace cistern::run::unified {
namespace {

constexpr std::chrono::seconds patience{1};

const umf::PoolOps &heap() {
    return *reinterpret_cast<const umf::PoolOps *>(cistern_umf_pool_ops());
}

class Parked {
public:
    void add(void *block) {
        const std::lock_guard lock{mutex_};
        blocks_.emplace(++count_, block);
    }

    // Whether the work so far has ended. The blocks that were parked before it are then freed.
    bool wait_and_free() {
        const uint64_t last = count_;
        if (the<level_zero::Queues>().wait(nullptr, patience) == level_zero::Status::not_ready)
            return false;
        free_if([last](uint64_t number, void * /*block*/) { return number <= last; });
        return true;
    }

    template <typename IsDue>
    void free_if(IsDue is_due) {
        const std::lock_guard lock{mutex_};
        std::erase_if(blocks_, [&](const auto &each) {
            return is_due(each.first, each.second) && (cistern_free(each.second), true);
        });
    }

    [[nodiscard]] bool is_empty() {
        const std::lock_guard lock{mutex_};
        return blocks_.empty();
    }

private:
    std::mutex mutex_;
    std::atomic<uint64_t> count_{0};
    std::map<uint64_t, void *> blocks_;
};

void *allocate_aligned(void *pool, size_t size, size_t alignment) {
    void *block = heap().aligned_malloc(pool, size, alignment);
    if (block != nullptr || the<Parked>().is_empty()) return block;
    while (!the<Parked>().wait_and_free()) continue;
    return heap().aligned_malloc(pool, size, alignment);
}

template <size_t most_pooled_bytes>
umf::Result free_after_work(void *pool, void *ptr) {
    cistern_block_info block{sizeof block};
    if (cistern_query(ptr, &block) != CISTERN_OK || block.size <= most_pooled_bytes ||
        the<Parked>().wait_and_free())
        return heap().free(pool, ptr);
    the<Parked>().add(ptr);
    return umf::Result::success;
}

template <size_t most_pooled_bytes>
struct WaitingOps : umf::PoolOps {
    WaitingOps() : PoolOps{heap()} {
        malloc = [](void *pool, size_t size) { return allocate_aligned(pool, size, 0); };
        aligned_malloc = allocate_aligned;
        free = free_after_work<most_pooled_bytes>;
        finalize = [](void *pool) {
            the<Parked>().free_if([pool](uint64_t /*number*/, void *block) {
                return cistern_pool_of(block) == pool;
            });
            return heap().finalize(pool);
        };
    }
};

}  // namespace

const void *waiting_pool_ops(bool is_host) {
    if (is_host) return &the<WaitingOps<size_t{2} << 20>>();
    return &the<WaitingOps<size_t{4} << 20>>();
}

}  // namespace cistern::run::unified
