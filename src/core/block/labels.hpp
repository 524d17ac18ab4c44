// The handles and labels of one pool's blocks.
#pragma once

#include <cistern/block.h>

#include <map>
#include <string>
#include <tuple>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

struct Holding {
    size_t blocks = 0;
    size_t bytes = 0;
};

// The static functions throw Error.
class Labels final : public Extension {
public:
    struct Name {
        uint64_t handle = 0;
        std::string label;
        // Of the blocks with one handle, or one label, that of the highest rank is meant.
        uint64_t handle_rank = 0;
        uint64_t label_rank = 0;
    };

    // The handle is 0 if the block at base has none.
    static Name of(const cistern_pool &pool, const void *base);

    // The block around ptr gets a handle if it has none, and the label unless that is null.
    static uint64_t ensure(const void *ptr, const char *label, const char *function);
    // For a new block.
    static void give(const void *base, Name name);

    // The first of so many ranks that are higher than all before.
    static uint64_t take_ranks(size_t count);

    // pool may be null.
    static uint64_t find(const cistern_pool *pool, std::string_view label);
    static void *resolve(const cistern_pool *pool, uint64_t handle, size_t offset);

    // Calls visit on each label that live blocks have, in order. It holds locks::labels meanwhile,
    // and throws only what visit does.
    static void sum(const cistern_pool &pool,
                    const std::function<void(std::string_view label, Holding holding)> &visit);

    static inline constinit ExtensionType type{};

    // It needs locks::labels.
    explicit Labels(cistern_pool &pool);
    ~Labels() override;

    cistern_status freeing(const void *ptr, const Release &release) override;
    cistern_status resizing(void *const *ptr, const Release &resize) override;
    cistern_status resetting(const Release &release) override;
    cistern_status pass_on(const cistern_block_info &old, void *fresh) override;

private:
    struct Entry {
        Labels &owner;
        Name name;
        uintptr_t base;
        size_t size;
        uint64_t serial;
        // Its block is being freed. The address may have a new block before the outcome is known.
        bool is_leaving = false;

        [[nodiscard]] auto handle_key() const {
            return std::tuple{name.handle, name.handle_rank, serial};
        }
        [[nodiscard]] auto label_key() const {
            return std::tuple{std::string_view{name.label}, name.label_rank, serial};
        }
    };
    using Entries = std::map<uintptr_t, Entry>;
    // By a key, then rank, then serial.
    template <typename Key>
    using Index = std::map<std::tuple<Key, uint64_t, uint64_t>, Entry *>;

    // These need locks::labels.

    template <typename Key>
    static Entry *newest(const cistern_pool *pool, Index<Key> Labels::*index, Key key);
    Entry &add(const cistern_block_info &block, Name name);
    void relabel(Entry &entry, std::string label);
    void renew_handle(Entry &entry);
    void remove(Entries::iterator entry);

    static inline constinit Labels *first_ = nullptr;
    static inline constinit uint64_t last_serial_ = 0;

    const cistern_pool &pool_;
    BlockFilter &filter_;
    Labels *next_;
    Entries by_base_;
    Index<uint64_t> by_handle_;
    Index<std::string_view> by_label_;
};

}  // namespace cistern::core
