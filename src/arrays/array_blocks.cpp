#include "src/arrays/array_blocks.hpp"

#include <cistern/block.h>

#include "src/core/block/labels.hpp"
#include "src/core/provider/provider_factory.hpp"

namespace cistern::arrays {

using namespace core;

namespace {

cistern_pool *open_mirror_pool(const cistern_provider &provider) {
    cistern_pool *made = nullptr;
    try {
        // Pinned memory cannot be exported.
        Spec spec = lowest(provider).recipe.spec;
        spec.settings.erase(shareable_key.key);
        const ProviderReference model = create_like(lowest(provider), spec);
        check(cistern_pool_create(create_with_memory(*model, "pinned").get(), "", &made));
    } catch (const Error &error) {
        // What may pass must not decide it for good.
        if (error.status == CISTERN_OUT_OF_MEMORY || error.status == CISTERN_DRIVER_ERROR) throw;
        check(cistern_pool_open("os", &made));
    }
    return made;
}

cistern_side side_of(const cistern_array &array, const void *block) {
    return block == array.mirror.data ? CISTERN_SIDE_HOST : CISTERN_SIDE_DEVICE;
}

}  // namespace

ArrayBlocks::~ArrayBlocks() {
    for (const MirrorPool *mirrors = mirror_pools_; mirrors != nullptr;)
        delete std::exchange(mirrors, mirrors->next);
}

cistern_pool &ArrayBlocks::mirror_pool() {
    const cistern_provider *provider = pool_.provider.get();
    std::unique_ptr<MirrorPool> made;
    for (MirrorPool *first = mirror_pools_;;) {
        for (const MirrorPool *mirrors = first; mirrors != nullptr; mirrors = mirrors->next) {
            if (mirrors->serves == provider) return *mirrors->pool;
        }
        if (made == nullptr) {
            made = std::make_unique<MirrorPool>(
                MirrorPool{provider, {open_mirror_pool(*provider), cistern_pool_close}, nullptr});
        }
        made->next = first;
        if (mirror_pools_.compare_exchange_strong(first, made.get())) return *made.release()->pool;
    }
}

cistern_array *ArrayBlocks::owner_of(const void *base) const {
    return Shard::of(base).find(
        base, [this](const Copy &copy) { return copy.pool == &pool_ && !copy.is_imported; });
}

bool ArrayBlocks::needs_free(const void *base) {
    return owner_of(base) != nullptr;
}

cistern_status ArrayBlocks::freeing(const void *ptr, const Release &release) {
    if (owner_of(ptr) == nullptr) return release();
    return fail(CISTERN_BUSY, "the block at %p is an array's; release the array instead", ptr);
}

cistern_status ArrayBlocks::resetting(const Release &release) {
    const cistern_status status = check_movable();
    return status == CISTERN_OK ? release() : status;
}

// Under pressure every pool is trimmed by itself, so this need not be counted.
bool ArrayBlocks::drop_cached() {
    for (const MirrorPool *mirrors = mirror_pools_; mirrors != nullptr; mirrors = mirrors->next) {
        const KeptMessage kept;
        cistern_pool_trim(mirrors->pool.get(), 0);
    }
    return false;
}

cistern_status ArrayBlocks::check_movable() {
    const size_t count = holds_.count();
    if (count == 0) return CISTERN_OK;
    return fail(CISTERN_BUSY, "arrays own %zu of the pool's blocks; release them first", count);
}

// The side of a mirrored array that is saved may be the older one.
cistern_status ArrayBlocks::prepare_save() {
    return guarded([this] {
        std::vector<const ListedCopy *> own;
        Shard::visit_all([&](const ListedCopy &copy) {
            if (copy.pool == &pool_) own.push_back(&copy);
        });
        for (const ListedCopy *copy : own) {
            if (copy->array->references != 0 && copy->array->mirror.data != nullptr)
                copy_if_stale(*copy->array, side_of(*copy->array, copy->data));
        }
    });
}

cistern_status ArrayBlocks::check_labels() {
    return guarded([this] {
        std::vector<Copy> absent;
        Shard::visit_all([&](const ListedCopy &copy) {
            if (copy.array->absent_from == pool_.listing.serial)
                absent.push_back({copy.pool, copy.data});
        });
        for (const Copy &copy : absent) {
            const std::string label = Labels::of(*copy.pool, copy.data).label;
            if (label.empty()) continue;
            throw Error{
                CISTERN_UNSUPPORTED,
                "the GPU is integrated, so the mirrored array " + in_quotes(label) +
                    " is in pinned memory and would be left out; open the pool with memory=pinned"};
        }
    });
}

void ArrayBlocks::measure(const void *base, std::optional<size_t> *used_bytes) {
    if (const cistern_array *array = owner_of(base)) *used_bytes = array->bytes;
}

void ArrayBlocks::restored(const void *base) {
    cistern_array *array = owner_of(base);
    if (array != nullptr && array->is_mirrored) array->modified = side_of(*array, base);
}

}  // namespace cistern::arrays
