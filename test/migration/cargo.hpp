// Blocks whose contents a test can check wherever they have gone, and what else these tests share.
#pragma once

#include <spawn.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <sstream>

#include "test/support/child.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {

using Relocation = std::unique_ptr<cistern_relocation, void (*)(cistern_relocation *)>;

inline Relocation migrated(const OpenPool &from, const OpenPool &to) {
    cistern_relocation *map = nullptr;
    require(cistern_pool_migrate(from.get(), to.get(), nullptr, &map));
    return {map, cistern_relocation_destroy};
}

inline Relocation loaded(const OpenPool &pool, const std::string &path,
                         const char *options = nullptr) {
    cistern_relocation *map = nullptr;
    require(cistern_pool_load(pool.get(), path.c_str(), options, &map));
    return {map, cistern_relocation_destroy};
}

inline char *relocated(const Relocation &map, const void *ptr) {
    void *moved = nullptr;
    require(cistern_relocate(map.get(), ptr, &moved));
    return static_cast<char *>(moved);
}

inline uint64_t name_of(const void *ptr) {
    uint64_t handle = 0;
    require(cistern_block_get_handle(ptr, &handle));
    return handle;
}

inline char *resolved(uint64_t handle, size_t offset = 0, cistern_pool *pool = nullptr) {
    void *ptr = nullptr;
    require(cistern_handle_resolve(pool, handle, offset, &ptr));
    return static_cast<char *>(ptr);
}

inline char *labelled(const char *label, cistern_pool *pool = nullptr) {
    uint64_t handle = 0;
    require(cistern_handle_find(pool, label, &handle));
    return resolved(handle, 0, pool);
}

class Cargo {
public:
    struct Item {
        char *ptr;
        size_t size;
        size_t alignment;
        size_t offset;  // of its contents in the noise
    };

    // Sizes from a byte to the largest, with holes between them.
    explicit Cargo(const OpenPool &pool, size_t count = 30, size_t largest_bytes = 9 * mib) {
        std::mt19937_64 random{count};
        std::vector<char *> holes;
        for (size_t index = 0; index < count; ++index) {
            const size_t size =
                index == 1 ? largest_bytes : 1 + random() % (1 + (largest_bytes >> random() % 22));
            const size_t alignment = index % 3 == 0 ? size_t{1} << random() % 19 : 0;
            items.push_back({pool.alloc(size, alignment), size, std::max<size_t>(alignment, 1),
                             random() % mib});
            require(cistern_copy(items.back().ptr, &noise()[items.back().offset], size));
            if (index % 4 == 0) holes.push_back(pool.alloc(size));
        }
        free_all(holes);
    }

    [[nodiscard]] Cargo after(const Relocation &map) const {
        Cargo moved = *this;
        for (Item &item : moved.items)
            item.ptr = relocated(map, item.ptr + item.size - 1) - (item.size - 1);
        return moved;
    }

    [[nodiscard]] testing::AssertionResult is_whole_in(const OpenPool &pool) const {
        for (const Item &item : items) {
            const cistern_block_info block = block_at(item.ptr);
            if (block.pool != pool.get() || block.base != item.ptr ||
                address_of(item.ptr) % item.alignment != 0)
                return testing::AssertionFailure() << "a block of " << item.size << " is misplaced";
            if (read_back(item.ptr, item.size) !=
                std::string_view{noise()}.substr(item.offset, item.size))
                return testing::AssertionFailure() << "a block of " << item.size << " has changed";
        }
        return testing::AssertionSuccess();
    }

    void free_every_other() {
        for (size_t index = 0; index < items.size(); ++index) {
            require(cistern_free(items[index].ptr));
            items.erase(items.begin() + static_cast<ptrdiff_t>(index));
        }
    }

    std::vector<Item> items;

private:
    static const std::string &noise() {
        static const std::string bytes = [] {
            std::string made(82 * mib, '\0');
            auto *words = reinterpret_cast<uint64_t *>(made.data());
            for (uint64_t index = 0; index < made.size() / 8; ++index)
                words[index] = (index + 1) * 0x9e3779b97f4a7c15;
            return made;
        }();
        return bytes;
    }
};

// A temporary one.
class Folder {
public:
    Folder() : path_{std::filesystem::temp_directory_path() / "cistern-XXXXXX"} {
        if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("no temporary folder");
    }
    ~Folder() { std::filesystem::remove_all(path_); }
    Folder(const Folder &) = delete;
    Folder &operator=(const Folder &) = delete;

    [[nodiscard]] const std::string &path() const { return path_; }
    [[nodiscard]] std::string operator/(const std::string &name) const {
        return path_ + "/" + name;
    }
    [[nodiscard]] std::string options() const { return "contents=file,folder=" + path_; }
    [[nodiscard]] ptrdiff_t entry_count() const {
        return std::distance(std::filesystem::directory_iterator{path_}, {});
    }

private:
    std::string path_;
};

inline std::string file_bytes(const std::string &path) {
    std::ostringstream bytes;
    bytes << std::ifstream{path, std::ios::binary}.rdbuf();
    return bytes.str();
}

inline void write_file(const std::string &path, const std::string &bytes) {
    std::ofstream{path, std::ios::binary} << bytes;
}

// A disabled test loads the file, in a new run of this program, at its original addresses.
inline constexpr const char *checkpoint_variable = "CISTERN_TEST_CHECKPOINT";
inline constexpr int addresses_in_use = 75;

inline void load_in_place_or_exit(const OpenPool &pool) {
    const cistern_status status = cistern_pool_load(pool.get(), std::getenv(checkpoint_variable),
                                                    "addresses=original", nullptr);
    if (status != CISTERN_BUSY) return require(status);
    (void)std::fprintf(stderr, "%s\n", cistern_last_error());
    _exit(addresses_in_use);
}

// The system lays each process out at random, so it may take several to find the addresses free.
inline testing::AssertionResult passes_in_new_process(const std::string &test,
                                                      const std::string &path) {
    const VariableScope file{checkpoint_variable, path.c_str()};
    const VariableScope shards{"GTEST_TOTAL_SHARDS", nullptr};
    const VariableScope shard{"GTEST_SHARD_INDEX", nullptr};
    std::string words[]{std::filesystem::read_symlink("/proc/self/exe"),
                        "--gtest_also_run_disabled_tests", "--gtest_brief=1",
                        "--gtest_filter=" + test};
    char *arguments[]{words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
    int status = 0;
    for (int tries = 0; tries < 8; ++tries) {
        pid_t child = 0;
        if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environ) != 0 ||
            waitpid(child, &status, 0) != child)
            return testing::AssertionFailure() << "cannot start " << words[0];
        if (!WIFEXITED(status) || WEXITSTATUS(status) != addresses_in_use) break;
    }
    return testing::AssertionResult{status == 0} << "its status was " << status;
}

}  // namespace cistern::test
