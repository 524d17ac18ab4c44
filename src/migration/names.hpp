// The handles and labels of one pool's blocks.
#pragma once

#include <cistern/block.h>

#include <string>
#include <unordered_map>

#include "src/core/block_filter.hpp"
#include "src/core/pool.hpp"

namespace cistern::migration {

// The static functions throw Error.
class Names final : public core::Companion {
public:
    struct Name {
        uint64_t handle = 0;
        std::string label;
    };

    // The handle is 0 if the block at base has none.
    static Name of(const cistern_pool &pool, const void *base);

    // The block around ptr gets a handle if it has none, and the label unless that is null.
    static uint64_t ensure(const void *ptr, const char *label, const char *function);
    // For a new block.
    static void give(const void *base, uint64_t handle, const std::string &label);

    // pool may be null.
    static uint64_t find(const cistern_pool *pool, std::string_view label);
    static void *resolve(const cistern_pool *pool, uint64_t handle, size_t offset);

    ~Names() override;
    Names(const Names &) = delete;
    Names &operator=(const Names &) = delete;

    cistern_status free(const void *ptr, const Release &release) override;
    cistern_status free_all(const Release &release) override;

private:
    struct Entry {
        Name name;
        uintptr_t base;
        size_t size;
        uint64_t serial;
        // Its block is being freed. The address may have a new block before the outcome is known.
        bool is_leaving = false;
    };
    using Entries = std::unordered_map<uintptr_t, Entry>;

    explicit Names(cistern_pool &pool);

    // These need locks::names.
    static Names &in(cistern_pool &pool);
    template <typename Search>
    static const Entry *newest(const cistern_pool *pool, Search search);
    Entry &add(const cistern_block_info &block, Name name);
    void remove(Entries::iterator entry);

    static inline constinit Names *first_ = nullptr;
    static inline constinit uint64_t last_serial_ = 0;

    const cistern_pool &pool_;
    Names *next_;
    Entries by_base_;
    std::unordered_multimap<uint64_t, const Entry *> by_handle_;
    core::BlockFilter filter_;
};

}  // namespace cistern::migration
