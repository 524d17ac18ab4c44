#include "pools/arena/arena.hpp"

#include <mutex>

#include "pools/arena/chunk.hpp"
#include "pools/common/ops.hpp"
#include "pools/common/sizing.hpp"
#include "src/support/list.hpp"
#include "src/support/try.hpp"

namespace cistern::arena {
namespace {

class Arena {
public:
    explicit Arena(const cistern_pool_args &args)
        : services_{*args.services},
          owner_{args.owner},
          info_{*args.provider_info},
          unit_shift_{static_cast<unsigned>(std::min(info_.kind == CISTERN_MEMORY_HOST ? 4 : 8,
                                                     std::countr_zero(info_.alignment_bytes)))},
          chunk_bytes_{pools::share_of(pools::room_of(args), 16,
                                       std::max(info_.granularity_bytes, info_.alignment_bytes),
                                       size_t{2} << 20)} {}

    void destroy() {
        support::in_two_tries([this] { return trim(0); });
        for (const Chunk *kept : idle_) services_.range_remove(kept->range);
        services_.wait_for_queries();
        while (Chunk *chunk = idle_.pop()) retire(chunk);
        while (Chunk *chunk = spare_.pop()) kit::destroy(services_, chunk);
        kit::destroy(services_, this);
    }

    cistern_status alloc(void *, size_t size, size_t alignment, void **ptr) {
        size = kit::align_up(size, unit_bytes());
        const std::lock_guard lock{lock_};
        *ptr = current_ != nullptr && is_small(size, alignment) ? current_->take(size, alignment)
                                                                : nullptr;
        if (*ptr == nullptr) {
            if (const cistern_status status = take_in_another(size, alignment, *ptr);
                status != CISTERN_OK)
                return refuse(status, size);
        }
        ++live_blocks_;
        live_bytes_ += size;
        return CISTERN_OK;
    }

    cistern_status free(void *, const cistern_range *range, void *ptr) {
        auto *chunk = static_cast<Chunk *>(range->cookie);
        const std::lock_guard lock{lock_};
        void *base = nullptr;
        size_t size = 0;
        if (chunk->range != range || !chunk->find(ptr, base, size) || base != ptr)
            return CISTERN_UNKNOWN_POINTER;
        --live_blocks_;
        live_bytes_ -= size;
        chunk->put_back(ptr);
        if (chunk->is_empty() && chunk != current_) rest(chunk);
        return CISTERN_OK;
    }

    void count(size_t *live_blocks, size_t *live_bytes) {
        const std::lock_guard lock{lock_};
        *live_blocks = live_blocks_;
        *live_bytes = live_bytes_;
    }

    // The newest goes idle first, so the same requests get the same addresses again.
    cistern_status reset() {
        const std::lock_guard lock{lock_};
        for (Chunk *chunk : used_) {
            chunk->clear();
            rest(chunk);
        }
        current_ = nullptr;
        live_blocks_ = live_bytes_ = 0;
        return CISTERN_OK;
    }

    cistern_status trim(size_t keep_bytes) {
        const std::lock_guard lock{lock_};
        return give_back(keep_bytes);
    }

    void walk(void (*visit)(const cistern_block_record *, void *), void *data) {
        const std::lock_guard lock{lock_};
        for (const Chunk *chunk : used_)
            chunk->walk([&](const cistern_block_record &record) { visit(&record, data); });
    }

    int32_t keep_alignment(const cistern_range *range, void *, size_t alignment) {
        const std::lock_guard lock{lock_};
        static_cast<Chunk *>(range->cookie)->note_alignment(alignment);
        return 1;
    }

    void pause() { lock_.lock(); }
    void resume() { lock_.unlock(); }

private:
    [[nodiscard]] size_t unit_bytes() const { return size_t{1} << unit_shift_; }
    [[nodiscard]] bool is_small(size_t size, size_t alignment) const {
        return std::max(size, alignment) <= chunk_bytes_ / 4;
    }

    void rest(Chunk *chunk) {
        used_.remove(chunk);
        idle_.push(chunk);
    }

    void rest_current_if_empty() {
        if (current_ != nullptr && current_->is_empty()) rest(std::exchange(current_, nullptr));
    }

    // A large block gets a chunk to itself. A small one gets a short chunk if no whole one fits.
    cistern_status take_in_another(size_t size, size_t alignment, void *&ptr) {
        const size_t lone_bytes = pools::segment_bytes_for(info_, size, alignment);
        const bool shares = is_small(size, alignment);
        const size_t wanted_bytes = shares ? chunk_bytes_ : lone_bytes;
        Chunk *chunk = idle_.first();
        while (chunk != nullptr && ((chunk->marks() != nullptr) != shares ||
                                    chunk->size() - wanted_bytes > wanted_bytes / 2))
            chunk = chunk->next;
        if (chunk == nullptr) {
            cistern_status status = grow(wanted_bytes, shares);
            if (status == CISTERN_OUT_OF_MEMORY) {
                CISTERN_TRY(give_back(0));
                status = grow(wanted_bytes, shares);
            }
            if (status == CISTERN_OUT_OF_MEMORY && lone_bytes < wanted_bytes)
                status = grow(lone_bytes, true);
            CISTERN_TRY(status);
            chunk = idle_.first();
        }
        idle_.remove(chunk);
        used_.push(chunk);
        if (shares) {
            rest_current_if_empty();
            current_ = chunk;
        }
        ptr = chunk->take(size, alignment);
        return CISTERN_OK;
    }

    // Puts a new chunk first among the idle.
    cistern_status grow(size_t size, bool shares) {
        Chunk *chunk = spare_.empty() ? kit::create<Chunk>(services_) : spare_.pop();
        if (chunk == nullptr) return CISTERN_OUT_OF_MEMORY;
        void *marks =
            shares ? services_.bookkeeping_alloc(Chunk::marks_bytes(size, unit_shift_)) : nullptr;
        void *segment = nullptr;
        cistern_status status =
            shares && marks == nullptr
                ? CISTERN_OUT_OF_MEMORY
                : services_.segment_alloc(owner_, size, CISTERN_SOURCE_ANY, &segment);
        chunk->open(segment, size, unit_shift_, static_cast<Chunk::Marks *>(marks));
        if (status == CISTERN_OK) {
            status = enter(*chunk);
            if (status != CISTERN_OK) services_.segment_free(owner_, segment, size);
        }
        status == CISTERN_OK ? idle_.push(chunk) : retire(chunk);
        return status;
    }

    cistern_status enter(Chunk &chunk) {
        return services_.range_insert(owner_, chunk.segment(), chunk.size(), &chunk, &chunk.range);
    }

    cistern_status give_back(size_t keep_bytes) {
        rest_current_if_empty();
        for (Chunk *chunk : idle_) {
            if (services_.held_bytes(owner_) <= keep_bytes) break;
            if (services_.is_pinned(owner_, chunk->segment(), chunk->size()) != 0) continue;
            services_.range_remove(std::exchange(chunk->range, nullptr));
            const cistern_status status =
                services_.segment_free(owner_, chunk->segment(), chunk->size());
            if (status != CISTERN_OK && enter(*chunk) == CISTERN_OK) return status;
            idle_.remove(chunk);
            services_.wait_for_queries();
            retire(chunk);
        }
        return CISTERN_OK;
    }

    // Records are reused but not freed, so a second free that races a trim finds one that is not
    // its own.
    void retire(Chunk *chunk) {
        if (chunk->marks() != nullptr)
            services_.bookkeeping_free(chunk->marks(),
                                       Chunk::marks_bytes(chunk->size(), unit_shift_));
        spare_.push(chunk);
    }

    cistern_status refuse(cistern_status status, size_t size) const {
        return services_.fail(
            status, "%s: cannot allocate %s: %s live in %zu block%s, which keep %s in use; %s",
            info_.name, kit::SizeText{size}.c_str(), kit::SizeText{live_bytes_}.c_str(),
            live_blocks_, live_blocks_ == 1 ? "" : "s",
            kit::SizeText{services_.held_bytes(owner_)}.c_str(), services_.last_error());
    }

    const cistern_services &services_;
    cistern_pool *owner_;
    const cistern_provider_info &info_;
    const unsigned unit_shift_;
    const size_t chunk_bytes_;

    kit::Lock lock_;
    Chunk *current_ = nullptr;  // it is among the used, even when empty
    support::List<Chunk> used_;
    support::List<Chunk> idle_;
    support::List<Chunk> spare_;
    size_t live_blocks_ = 0;
    size_t live_bytes_ = 0;
};

cistern_status query(void *, const cistern_range *range, const void *ptr, void **base,
                     size_t *size) {
    return static_cast<const Chunk *>(range->cookie)->find(ptr, *base, *size)
               ? CISTERN_OK
               : CISTERN_UNKNOWN_POINTER;
}

constexpr cistern_pool_ops pool_ops = pools::ops_of<Arena>(pools::create<Arena>, query);

}  // namespace

constinit const cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "arena", nullptr,
                                      &pool_ops};

}  // namespace cistern::arena
