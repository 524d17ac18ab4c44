// The allocations that also fill or copy.
#include <cistern/transfer.h>

#include "src/core/alloc/alloc.hpp"
#include "src/core/alloc/pressure.hpp"
#include "src/transfer/copier.hpp"

using namespace cistern::core;

namespace {

// A block that grows in steps of less than this part of it gets as much more each time it must
// move, so that all the moves add up to a few times its size.
constexpr size_t headroom_parts = 8;

// A suspend, a save or a migration waits for the call, unless it has begun.
template <typename Call>
cistern_status keep_still(cistern_pool &pool, Call call) {
    const cistern_status status = pool.access.pass([&] {
        CISTERN_TRY(pool.access.admit_alloc("cistern_realloc"));
        return call();
    });
    (void)ExclusiveAccess::was_turned_back(status);
    return status;
}

// One call of cistern_realloc for a live block and a size that is not 0.
class Reallocation {
public:
    Reallocation(cistern_pool &pool, const cistern_block_info &old, size_t size, size_t alignment)
        : pool_{pool},
          old_{old},
          size_{size},
          alignment_{std::max(alignment, pool.least_alignment)},
          may_stay_{old.pool == &pool && reinterpret_cast<uintptr_t>(old.base) % alignment_ == 0} {}

    cistern_status run(void **ptr) {
        if (holds_it_within(size_ / headroom_parts) && keeps_alignment()) return CISTERN_OK;
        const auto attempt = [&] {
            return keep_still(
                pool_, [&] { return keep_still(*old_.pool, [&] { return try_each_way(ptr); }); });
        };
        const cistern_status status = attempt();
        if (status == CISTERN_UNAVAILABLE) notice_reset(pool_);
        if (status != CISTERN_OUT_OF_MEMORY) return status;
        return retry_under_pressure(pool_, {size_, alignment_, lacking_bytes_, std::nullopt},
                                    std::cref(attempt));
    }

private:
    [[nodiscard]] bool holds_it_within(size_t spare_bytes) const {
        return may_stay_ && size_ <= old_.size &&
               old_.size - size_ <= (pool_.settings.has_exact_sizes ? 0 : spare_bytes);
    }

    // A migration or a load gives a block the alignment that its pool knows of.
    bool keeps_alignment() {
        return alignment_ <= pool_.least_alignment || !is_present(pool_.walk) ||
               pool_.walk.keep_alignment(pool_.state, &find_range(old_.base)->range, old_.base,
                                         alignment_) != 0;
    }

    // With headroom, if it is growing in small steps and the pool has room for that.
    [[nodiscard]] size_t roomy_size(size_t reused_bytes) const {
        const size_t roomy = old_.size + old_.size / headroom_parts;
        const bool is_worthwhile = old_.pool == &pool_ && size_ > old_.size && size_ < roomy &&
                                   !pool_.settings.has_exact_sizes &&
                                   roomy - reused_bytes <= pool_.accounting.allowed_bytes() / 2;
        return is_worthwhile ? roomy : size_;
    }

    cistern_status resize(void **ptr, size_t size, bool may_move) {
        const auto copy = [](void *data, void *dst, const void *src, size_t bytes) {
            return guarded([&] {
                cistern_provider &provider = *static_cast<cistern_pool *>(data)->provider;
                const bool is_host = provider.info.kind == CISTERN_MEMORY_HOST;
                const Copier copier{{provider.info.kind, is_host ? nullptr : &provider, nullptr},
                                    std::nullopt};
                copier.copy(dst, src, bytes);
                copier.finish();
            });
        };
        const cistern_resize request{sizeof request, size, alignment_, may_move ? +copy : nullptr,
                                     &pool_};
        const auto by_op = [&] {
            return pool_.resizing.resize(pool_.state, thread_in(pool_),
                                         &find_range(old_.base)->range, ptr, &request);
        };
        const auto around = [ptr](Extension &extension, const Extension::Release &inner) {
            return extension.resizing(ptr, inner);
        };
        return pool_.extensions.may_be_attached_to(old_.base)
                   ? pool_.extensions.surround(around, std::cref(by_op))
                   : by_op();
    }

    [[nodiscard]] bool may_resize() const {
        return may_stay_ && is_present(pool_.resizing) && !pool_.extensions.needs_free(old_.base);
    }

    cistern_status try_each_way(void **ptr) {
        // A callback may have freed or migrated it.
        cistern_block_info now{};
        if (locate(old_.base, now) != Ownership::live || now.base != old_.base ||
            now.pool != old_.pool)
            return refuse_pointer(old_.base, "cistern_realloc");
        cistern_status status = may_resize() ? resize_somehow(ptr) : CISTERN_UNSUPPORTED;
        if (status != CISTERN_UNSUPPORTED && status != CISTERN_OUT_OF_MEMORY) return status;
        lacking_bytes_ =
            status == CISTERN_OUT_OF_MEMORY && size_ > old_.size ? size_ - old_.size : size_;
        // A block is kept unless that would waste most of it.
        if (holds_it_within(std::max(size_, pool_.least_alignment) - 1) && keeps_alignment())
            return CISTERN_OK;
        status = replace(ptr);
        // Shrinking never fails for want of room.
        if (status != CISTERN_OUT_OF_MEMORY || !may_stay_ || size_ > old_.size) return status;
        keeps_alignment();
        if (may_resize()) resize(ptr, size_, false);
        return CISTERN_OK;
    }

    cistern_status resize_somehow(void **ptr) {
        const size_t roomy = roomy_size(old_.size);
        if (roomy == size_) return resize(ptr, size_, true);
        cistern_status status = resize(ptr, size_, false);
        if (status == CISTERN_UNSUPPORTED) status = resize(ptr, roomy, true);
        return status == CISTERN_OUT_OF_MEMORY ? resize(ptr, size_, true) : status;
    }

    cistern_status replace(void **ptr) {
        void *fresh = nullptr;
        const auto take = [&](size_t size) {
            return pool_.ops.alloc(pool_.state, thread_in(pool_), size, alignment_, &fresh);
        };
        if (const size_t roomy = roomy_size(0); roomy == size_ || take(roomy) != CISTERN_OK)
            CISTERN_TRY(take(size_));
        cistern_status status = cistern_copy(fresh, old_.base, std::min(size_, old_.size));
        if (status == CISTERN_OK)
            status = old_.pool->extensions.ask(&Extension::pass_on, old_, fresh);
        if (status == CISTERN_OK) {
            status = old_.pool->mode == PoolMode::inherited ? cistern_free(old_.base)
                                                            : free_admitted(*old_.pool, old_.base);
        }
        if (status == CISTERN_OK) {
            *ptr = fresh;
        } else {
            const KeptMessage kept;
            free_admitted(pool_, fresh);
        }
        return status;
    }

    cistern_pool &pool_;
    const cistern_block_info &old_;
    const size_t size_;
    const size_t alignment_;
    const bool may_stay_;
    size_t lacking_bytes_ = 0;  // that the last try needed room for
};

}  // namespace

cistern_status cistern_alloc_zeroed(cistern_pool *pool, size_t size, size_t alignment, void **ptr) {
    cistern_status status = cistern_alloc(pool, size, alignment, ptr);
    if (status != CISTERN_OK || size == 0) return status;
    cistern_block_info block{};
    locate(*ptr, block);
    size = std::max(size, block.size);
    const cistern_provider &provider = *pool->provider;
    // A memory checker must see the bytes written.
    const bool may_skip_pages = provider.ops.zero != nullptr && !pool->settings.has_exact_sizes;
    status = may_skip_pages ? provider.ops.zero(provider.state, *ptr, size) : CISTERN_UNSUPPORTED;
    if (const char zero = 0; status == CISTERN_UNSUPPORTED)
        status = cistern_fill(*ptr, &zero, 1, size);
    if (status == CISTERN_OK) return status;
    const KeptMessage kept;
    cistern_free(std::exchange(*ptr, nullptr));
    return status;
}

cistern_status cistern_realloc(cistern_pool *pool, size_t size, size_t alignment, void **ptr) {
    if (ptr == nullptr) return fail_null(__func__, "ptr");
    void *fresh = nullptr;
    CISTERN_TRY(check_request(pool, size, alignment, &fresh, __func__));
    CISTERN_TRY(check_memory(*pool));
    if (*ptr == nullptr) return cistern_alloc(pool, size, alignment, ptr);
    cistern_block_info old{};
    if (locate(*ptr, old) != Ownership::live || old.base != *ptr)
        return refuse_pointer(*ptr, __func__);
    if (size != 0) return Reallocation{*pool, old, size, alignment}.run(ptr);
    CISTERN_TRY(cistern_free(*ptr));
    *ptr = nullptr;
    return CISTERN_OK;
}
