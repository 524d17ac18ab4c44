// The exported blocks of one pool, and the shares that they are in.
#pragma once

#include <cistern/block.h>

#include <list>

#include "src/sharing/exporting/exporter.hpp"
#include "src/sharing/extension.hpp"

namespace cistern::sharing {

class Exports final : public core::Extension {
public:
    // For ptr in a live block of a shareable pool. It throws Error.
    static void get_handle(const cistern_block_info &block, const void *ptr,
                           cistern_ipc_handle &handle);

    static constexpr core::ExtensionType &type = exports_extension;

    // It needs exports_lock.
    explicit Exports(cistern_pool &pool)
        : pool_{pool}, filter_{pool.watch_blocks()}, exporter_{Exporter::retain()} {}
    ~Exports() override;

    cistern_status freeing(const void *ptr, const Release &release) override;
    bool needs_free(const void *base) override;
    cistern_status resetting(const Release &release) override;
    void unmapping(uintptr_t base, size_t size) override;
    cistern_status claim_pages() override;
    void settle_pages(bool are_going) override;

private:
    using ShareList = std::list<Share>;
    using Extent = std::pair<uintptr_t, size_t>;

    struct Block {
        Handle handle;
        ShareList::iterator share;
    };
    using Blocks = std::unordered_map<uintptr_t, Block>;

    // Ends all shares, and waits for importers to let go of them.
    void retract_all();

    // These need exports_lock.
    const Block &add_block(uintptr_t base, size_t size);
    Blocks::iterator remove_block(Blocks::iterator block);
    void set_claimed(bool is_claimed);
    void offer(const Blocks::value_type &block);
    void withhold(const Blocks::value_type &block);
    void settle(Blocks::node_type withheld, cistern_status outcome);
    ShareList::iterator share_around(uintptr_t base, size_t size);
    void remove_share(ShareList::iterator share);

    cistern_pool &pool_;
    core::BlockFilter &filter_;
    Exporter &exporter_;
    Blocks blocks_;
    ShareList used_shares_;
    // Oldest first. They keep their names, so importers' caches still serve.
    ShareList idle_shares_;
    std::map<Extent, ShareList::iterator> shares_;
    size_t longest_share_bytes_ = 0;
    bool is_claimed_ = false;
};

}  // namespace cistern::sharing
