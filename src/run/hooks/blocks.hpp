// The program's pools and blocks, for any vendor.
#pragma once

#include <cistern/cistern.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "src/run/hooks/dispatch.hpp"

namespace cistern::run {

// Where an allocation is to be.
struct Site {
    Vendor vendor;
    void *context;  // for HIP, the device's number plus one
    void *device;   // Level Zero's handle
    bool is_pinned;

    auto operator<=>(const Site &) const = default;
};

// What a vendor's provider needs for a site.
struct Recipe {
    std::string provider;  // as a spec starts
    const std::vector<cistern_symbol> &table;
    void *context = nullptr;
    void *device = nullptr;
    std::string why_plain{};  // empty if the pool may have pages
    std::string name{};       // under which Python's libraries share the pool
};

// A site's pool. Unless it has pages, each block has one of the driver's allocations to itself, so
// that the driver, and any library that watches it, knows the truth of each.
class Place : support::Immovable {
public:
    // Throws std::runtime_error.
    Place(const Site &site, const Recipe &recipe);
    ~Place();

    [[nodiscard]] const Site &site() const { return site_; }
    [[nodiscard]] cistern_pool *pool() const { return pool_; }
    [[nodiscard]] bool is_paged() const { return why_plain_.empty(); }
    [[nodiscard]] const std::string &why_plain() const { return why_plain_; }

    // Gives back what is idle beyond a share of the peak. The driver's free may wait for the
    // device, so this is for the program's free, which has waited already; an allocation must not.
    void shed() const;
    // A network card may have been told of these pages, and nobody would tell it of a move.
    void pin_for_good(const void *ptr, size_t size);

private:
    Site site_;
    cistern_pool *pool_ = nullptr;
    std::string why_plain_;
    std::mutex mutex_;
    std::map<uintptr_t, const void *> pins_;  // by page
};

struct Block {
    std::shared_ptr<Place> place;
    char *base;
    size_t size;  // as requested
    uint64_t id;
    size_t opens = 0;  // of another process's block
    bool syncs_copies = false;
    bool is_exported = false;

    [[nodiscard]] bool is_whole_allocation() const;
};

enum class Outcome { done, not_ours, no_room, invalid, failed };

class Blocks {
public:
    using MakeRecipe = std::function<Recipe()>;

    // Null, with a complaint, if the pool does not open.
    std::shared_ptr<Place> place_at(const Site &site, const MakeRecipe &recipe);
    std::shared_ptr<Place> place_if_open(const Site &site);
    std::vector<std::shared_ptr<Place>> places();

    Outcome allocate(const Site &site, const MakeRecipe &recipe, size_t size, size_t alignment,
                     void *&ptr);
    void add(const std::shared_ptr<Place> &place, void *base, size_t size, size_t opens);
    // What of a pool's idle memory could serve a request of any size.
    size_t spare_bytes(const Place &place);

    std::optional<Block> around(const void *ptr);
    void set(const void *base, bool Block::*flag, bool value);
    bool has_exports();
    // Whether it is a pool's memory, and in no block: the driver would take it for a live
    // allocation.
    bool is_idle(const void *ptr);
    // The block that a free names; else whether it is the driver's, or an error.
    Outcome to_free(const void *ptr, std::optional<Block> &block);
    // With no stream, no work may be pending on it.
    Outcome free(const Block &block, std::optional<void *> stream = std::nullopt);
    Outcome close_import(const Block &block);

    void add_peer(Vendor vendor, void *owner, void *peer);
    // The contexts whose work may touch a site's memory, its own first.
    std::vector<void *> users_of(const Site &site, void *current);
    // These free all that is at some sites, or in a context. No work may be pending.
    void end(const std::function<bool(const Site &)> &is_ended);
    void end_context(Vendor vendor, void *context);

private:
    std::mutex mutex_;
    std::map<Site, std::shared_ptr<Place>> places_;
    std::map<const void *, Block> blocks_;
    std::set<std::tuple<Vendor, void *, void *>> peers_;
    uint64_t last_id_ = uint64_t{1} << 48;  // apart from the driver's
};

cistern_stats stats_of(cistern_pool *pool);
std::string json_of(cistern_pool *pool);

// The block around an address, as the program asked for it.
Outcome find_range(const void *ptr, void **base, size_t *size);
// Says so, if the driver's handle for this address would lead to another.
bool is_unfit_for_drivers_ipc(const void *ptr);

}  // namespace cistern::run
