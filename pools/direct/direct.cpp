#include "pools/direct/direct.hpp"

#include <algorithm>
#include <cistern/plugin/kit.hpp>
#include <mutex>

#include "pools/common/ops.hpp"
#include "pools/common/sizing.hpp"
#include "src/support/immovable.hpp"
#include "src/support/list.hpp"
#include "src/support/try.hpp"

namespace cistern::direct {
namespace {

// Each block is a range of its own in the address map, and this is the range's cookie. Records are
// reused but not freed, so a second free that races the first finds one that is not its own.
struct Block {
    const cistern_range *range = nullptr;
    void *segment = nullptr;
    size_t segment_bytes = 0;
    size_t alignment = 0;
    Block *previous = nullptr;
    Block *next = nullptr;
};

class Direct {
public:
    explicit Direct(const cistern_pool_args &args)
        : services_{*args.services}, owner_{args.owner}, info_{*args.provider_info} {}

    void destroy() {
        while (Block *block = spare_.pop()) kit::destroy(services_, block);
        kit::destroy(services_, this);
    }

    cistern_status alloc(void *, size_t size, size_t alignment, void **ptr) {
        const Visit visit{*this};
        Block *block = spare_block();
        const cistern_status status =
            block == nullptr ? CISTERN_OUT_OF_MEMORY : back(*block, size, alignment);
        const std::lock_guard lock{lock_};
        if (status == CISTERN_OK) {
            add_live(block);
            *ptr = block->range->base;
            return CISTERN_OK;
        }
        if (block != nullptr) spare_.push(block);
        return services_.fail(status, "%s: cannot allocate %s: %s live in %zu block%s; %s",
                              info_.name, kit::SizeText{size}.c_str(),
                              kit::SizeText{live_bytes_}.c_str(), live_blocks_,
                              live_blocks_ == 1 ? "" : "s", services_.last_error());
    }

    cistern_status free(void *, const cistern_range *range, void *ptr) {
        auto *block = static_cast<Block *>(range->cookie);
        const Visit visit{*this};
        std::unique_lock lock{lock_};
        if (ptr != range->base || block->range != range) return CISTERN_UNKNOWN_POINTER;
        return release(block, lock);
    }

    void count(size_t *live_blocks, size_t *live_bytes) {
        const std::lock_guard lock{lock_};
        *live_blocks = live_blocks_;
        *live_bytes = live_bytes_;
    }

    cistern_status reset() {
        const Visit visit{*this};
        std::unique_lock lock{lock_};
        while (!live_.empty()) CISTERN_TRY(release(live_.first(), lock));
        return CISTERN_OK;
    }

    void walk(void (*visit)(const cistern_block_record *, void *), void *data) {
        const std::lock_guard lock{lock_};
        for (const Block *block : live_) {
            const cistern_block_record record{
                sizeof record, block->range->base, block->range->size, block->alignment, 0, 0, 0};
            visit(&record, data);
        }
    }

    int32_t keep_alignment(const cistern_range *range, void *, size_t alignment) {
        const std::lock_guard lock{lock_};
        size_t &kept = static_cast<Block *>(range->cookie)->alignment;
        kept = std::max(kept, alignment);
        return 1;
    }

    void pause() {
        door_.lock();
        kit::wait_until([this] { return visitors_ == 0; });
        lock_.lock();
    }

    void resume() {
        lock_.unlock();
        door_.unlock();
    }

private:
    // The provider is called without the lock, and a pause must wait for those calls too.
    class Visit : support::Immovable {
    public:
        explicit Visit(Direct &pool) : pool_{pool} {
            const std::lock_guard door{pool.door_};
            ++pool.visitors_;
        }
        ~Visit() { --pool_.visitors_; }

    private:
        Direct &pool_;
    };

    Block *spare_block() {
        const std::lock_guard lock{lock_};
        return spare_.empty() ? kit::create<Block>(services_) : spare_.pop();
    }

    cistern_status back(Block &block, size_t size, size_t alignment) {
        block.alignment = alignment;
        block.segment_bytes = pools::segment_bytes_for(info_, size, alignment);
        CISTERN_TRY(services_.segment_alloc(owner_, block.segment_bytes, CISTERN_SOURCE_ANY,
                                            &block.segment));
        const auto start = reinterpret_cast<uintptr_t>(block.segment);
        const size_t lead = kit::align_up(start, alignment) - start;
        const cistern_status status =
            enter(block, static_cast<char *>(block.segment) + lead,
                  kit::align_up(size, std::min(alignment, info_.alignment_bytes)));
        if (status != CISTERN_OK)
            services_.segment_free(owner_, block.segment, block.segment_bytes);
        return status;
    }

    cistern_status enter(Block &block, void *base, size_t size) {
        return services_.range_insert(owner_, base, size, &block, &block.range);
    }

    void add_live(Block *block) {
        live_.push(block);
        ++live_blocks_;
        live_bytes_ += block->range->size;
    }

    // The provider's free may wait for the device, so the lock is not held over it.
    cistern_status release(Block *block, std::unique_lock<kit::Lock> &lock) {
        const cistern_range range = *block->range;
        services_.range_remove(std::exchange(block->range, nullptr));
        live_.remove(block);
        --live_blocks_;
        live_bytes_ -= range.size;
        lock.unlock();
        const cistern_status status =
            services_.segment_free(owner_, block->segment, block->segment_bytes);
        lock.lock();
        if (status != CISTERN_OK && enter(*block, range.base, range.size) == CISTERN_OK) {
            add_live(block);
        } else {
            spare_.push(block);
        }
        return status;
    }

    const cistern_services &services_;
    cistern_pool *owner_;
    const cistern_provider_info &info_;
    kit::Lock door_;
    std::atomic<size_t> visitors_{0};
    kit::Lock lock_;
    support::List<Block> live_;
    support::List<Block> spare_;
    size_t live_blocks_ = 0;
    size_t live_bytes_ = 0;
};

cistern_status query(void *, const cistern_range *range, const void *, void **base, size_t *size) {
    *base = range->base;
    *size = range->size;
    return CISTERN_OK;
}

constexpr cistern_pool_ops pool_ops = pools::ops_of<Direct>(pools::create<Direct>, query);

}  // namespace

constinit const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "direct", nullptr,
                                      &pool_ops};

}  // namespace cistern::direct
