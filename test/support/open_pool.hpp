// A pool that closes itself, and short forms of the calls that tests expect to succeed.
#pragma once

#include <cistern/debug.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "test/support/checks.hpp"

namespace cistern::test {

inline constexpr size_t kib = size_t{1} << 10;
inline constexpr size_t mib = size_t{1} << 20;
inline constexpr size_t gib = size_t{1} << 30;

// A struct for the library to fill.
template <typename Struct>
Struct sized() {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

inline uintptr_t address_of(const void *ptr) {
    return reinterpret_cast<uintptr_t>(ptr);
}

inline cistern_block_info block_at(const void *ptr) {
    auto info = sized<cistern_block_info>();
    require(cistern_query(ptr, &info));
    return info;
}

inline bool is_live(const void *ptr) {
    auto info = sized<cistern_block_info>();
    return cistern_query(ptr, &info) != CISTERN_UNKNOWN_POINTER;
}

inline cistern_provider_info describe(cistern_provider *provider) {
    auto info = sized<cistern_provider_info>();
    require(cistern_provider_describe(provider, &info));
    return info;
}

// These three work on every kind of memory.

inline void paint(void *ptr, size_t size, unsigned char value) {
    require(cistern_fill(ptr, &value, 1, size));
}

inline std::string read_back(const void *ptr, size_t size) {
    std::string bytes(size, '\0');
    require(cistern_copy(bytes.data(), ptr, size));
    return bytes;
}

inline testing::AssertionResult holds(const void *ptr, size_t size, unsigned char value) {
    const std::string bytes = read_back(ptr, size);
    if (bytes == std::string(size, static_cast<char>(value))) return testing::AssertionSuccess();
    const size_t offset = bytes.find_first_not_of(static_cast<char>(value));
    return testing::AssertionFailure() << "byte " << offset << " of " << size << " is "
                                       << (bytes[offset] & 0xff) << ", not " << int{value};
}

// The status of opening a spec, for tests that need no pool.
inline cistern_status try_open(const std::string &spec) {
    cistern_pool *pool = nullptr;
    const cistern_status status = cistern_pool_open(spec.c_str(), &pool);
    return status == CISTERN_OK ? cistern_pool_close(pool) : status;
}

class OpenPool {
public:
    explicit OpenPool(const std::string &spec) { require(cistern_pool_open(spec.c_str(), &pool_)); }

    OpenPool(cistern_provider *provider, const char *options) {
        require(cistern_pool_create(provider, options, &pool_));
    }

    OpenPool(const OpenPool &) = delete;
    OpenPool &operator=(const OpenPool &) = delete;

    // Frees whatever the test left live.
    ~OpenPool() {
        if (close() != CISTERN_BUSY) return;
        EXPECT_OK(cistern_pool_reset(pool_));
        EXPECT_OK(close());
    }

    cistern_status close() {
        const cistern_status status = cistern_pool_close(pool_);
        if (status == CISTERN_OK) pool_ = nullptr;
        return status;
    }

    [[nodiscard]] cistern_pool *get() const { return pool_; }

    char *alloc(size_t size, size_t alignment = 0) const {
        void *ptr = nullptr;
        require(cistern_alloc(pool_, size, alignment, &ptr));
        return static_cast<char *>(ptr);
    }

    char *alloc_on(void *stream, size_t size) const {
        void *ptr = nullptr;
        require(cistern_alloc_async(pool_, size, 0, stream, &ptr));
        return static_cast<char *>(ptr);
    }

    char *alloc_painted(size_t size, unsigned char value) const {
        char *ptr = alloc(size);
        paint(ptr, size, value);
        return ptr;
    }

    [[nodiscard]] std::vector<char *> alloc_many(size_t count, size_t size) const {
        std::vector<char *> blocks(count);
        for (char *&block : blocks) block = alloc(size);
        return blocks;
    }

    // Every block of this size that the pool will give. It must have a limit.
    [[nodiscard]] std::vector<char *> exhaust(size_t size) const {
        std::vector<char *> blocks;
        for (void *ptr = nullptr;; blocks.push_back(static_cast<char *>(ptr))) {
            const cistern_status status = cistern_alloc(pool_, size, 0, &ptr);
            if (status == CISTERN_OUT_OF_MEMORY) return blocks;
            require(status);
        }
    }

    [[nodiscard]] cistern_stats stats() const {
        auto stats = sized<cistern_stats>();
        require(cistern_pool_stats(pool_, &stats));
        return stats;
    }

    [[nodiscard]] size_t held_after_trim(size_t keep_bytes = 0) const {
        require(cistern_pool_trim(pool_, keep_bytes));
        return stats().held_bytes;
    }

    [[nodiscard]] std::string json() const {
        std::string text;
        require(cistern_pool_json(
            pool_, [](const char *all, void *to) { *static_cast<std::string *>(to) = all; },
            &text));
        return text;
    }

    // One whose value is text.
    [[nodiscard]] std::string setting(const std::string &key) const {
        const std::string before = '"' + key + "\": \"";
        const std::string all = json();
        const std::string rest = all.substr(all.find(before)).substr(before.size());
        return rest.substr(0, rest.find('"'));
    }

    [[nodiscard]] cistern_provider_info provider_info() const {
        return describe(cistern_pool_provider(pool_));
    }

private:
    cistern_pool *pool_ = nullptr;
};

inline void free_all(const std::vector<char *> &blocks) {
    for (char *block : blocks) require(cistern_free(block));
}

}  // namespace cistern::test
