// The blocks of one pool that arrays own.
#pragma once

#include "src/arrays/directory.hpp"
#include "src/arrays/holds.hpp"

namespace cistern::arrays {

class ArrayBlocks final : public core::Extension {
public:
    static inline constinit core::ExtensionType type{.before_fork = Shard::lock_all,
                                                     .after_fork_in_parent = Shard::unlock_all,
                                                     .after_fork_in_child = Shard::unlock_all};

    explicit ArrayBlocks(cistern_pool &pool)
        : pool_{pool}, filter_{pool.watch_blocks()}, holds_{pool} {}
    ~ArrayBlocks() override;

    // One for each block, from before its allocation until after its free.
    Holds &holds() { return holds_; }
    core::BlockFilter &filter() { return filter_; }

    // For the host's sides of arrays that name no other. It lasts as long as this. Throws Error.
    cistern_pool &mirror_pool();

    cistern_status freeing(const void *ptr, const Release &release) override;
    bool needs_free(const void *base) override;
    cistern_status resetting(const Release &release) override;
    bool drop_cached() override;
    size_t keep_open() override { return holds_.become_references(); }
    cistern_status check_movable() override;
    cistern_status check_labels() override;
    cistern_status prepare_save() override;
    void suspended() override { drop_cached(); }
    void measure(const void *base, std::optional<size_t> *used_bytes) override;
    void restored(const void *base) override;

private:
    // One for each device that the pool has been on.
    struct MirrorPool {
        const cistern_provider *serves;
        std::unique_ptr<cistern_pool, cistern_status (*)(cistern_pool *)> pool;
        MirrorPool *next;
    };

    [[nodiscard]] cistern_array *owner_of(const void *base) const;

    cistern_pool &pool_;
    core::BlockFilter &filter_;
    Holds holds_;
    std::atomic<MirrorPool *> mirror_pools_{nullptr};
};

}  // namespace cistern::arrays
