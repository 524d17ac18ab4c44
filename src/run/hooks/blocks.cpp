#include "src/run/hooks/blocks.hpp"

#include <algorithm>
#include <stdexcept>

#include "src/run/hooks/neighbours.hpp"
#include "src/run/hooks/provider_info.hpp"

namespace cistern::run {
namespace {

constexpr size_t page_bytes = size_t{2} << 20;
constexpr size_t least_idle_bytes = size_t{64} << 20;
constexpr size_t idle_peak_parts = 4;
constexpr size_t idle_host_parts = 20;

void require(cistern_status status) {
    if (status != CISTERN_OK) throw std::runtime_error{cistern_last_error()};
}

size_t idle_bytes_in(const cistern_stats &stats) {
    return stats.held_bytes - std::min(stats.held_bytes, stats.live_bytes);
}

// Of a value that has no quote in it.
std::string setting_of(cistern_pool *pool, const std::string &key) {
    const std::string json = json_of(pool);
    const std::string before = '"' + key + "\": \"";
    const size_t start = json.find(before) + before.size();
    return json.substr(start, json.find('"', start) - start);
}

cistern_pool *open(const Recipe &recipe, const std::string &provider_keys,
                   const std::string &pool_keys) {
    const cistern_provider_setup setup{sizeof setup, recipe.context, recipe.device,
                                       recipe.table.data(), recipe.table.size()};
    cistern_provider *made = nullptr;
    require(cistern_provider_create((recipe.provider + provider_keys).c_str(), &setup, &made));
    const std::unique_ptr<cistern_provider, decltype(&cistern_provider_release)> provider{
        made, cistern_provider_release};
    cistern_pool *pool = nullptr;
    require(cistern_pool_create(made, pool_keys.c_str(), &pool));
    return pool;
}

// The same spec as Python's package gives its pools.
cistern_pool *open_shared(const Recipe &recipe) {
    const bool is_decided =
        keys().has("shareable") || keys().has("memory") || keys().has("fallback");
    const Keys::Names of_provider{"memory", "driver", "load_driver", "shareable"};
    return open(recipe, keys().only(of_provider) + (is_decided ? "" : ",shareable"),
                (recipe.name.empty() ? "" : "name=" + recipe.name) + keys().without(of_provider));
}

// Level Zero's free waits only for work on its own block, so an allocation may replace idle ones
// there.
cistern_pool *open_plain(const Site &site, const Recipe &recipe) {
    const std::string heap_keys =
        site.vendor == Vendor::level_zero ? ",split=off" : ",split=off,replace=off";
    if (site.is_pinned)
        return open(recipe, ",memory=pinned",
                    "backing=native" + heap_keys + keys().only({"debug"}));
    return open(recipe, keys().only({"memory"}),
                "backing=native" + (keys().word("pool") == "direct" ? ",pool=direct" : heap_keys) +
                    keys().only({"limit", "fallback", "debug", "idle_limit", "slack"}));
}

}  // namespace

cistern_stats stats_of(cistern_pool *pool) {
    cistern_stats stats{sizeof stats};
    (void)cistern_pool_stats(pool, &stats);
    return stats;
}

std::string json_of(cistern_pool *pool) {
    std::string json;
    (void)cistern_pool_json(
        pool, [](const char *text, void *copy) { *static_cast<std::string *>(copy) = text; },
        &json);
    return json;
}

Place::Place(const Site &site, const Recipe &recipe)
    : site_{site}, why_plain_{site.is_pinned ? "it is pinned memory" : recipe.why_plain} {
    if (why_plain_.empty()) {
        pool_ = open_shared(recipe);
        if (setting_of(pool_, "backing") != "native" && keys().word("pool") != "direct") return;
        why_plain_ = keys().word("pool") == "direct" ? "it has pool=direct"
                                                     : setting_of(pool_, "backing_reason");
        cistern_pool_close(pool_);
    }
    pool_ = open_plain(site, recipe);
}

Place::~Place() {
    for (const auto &[page, ptr] : pins_) cistern_region_unpin(ptr, 1);
    cistern_pool_close(pool_);
}

void Place::shed() const {
    if (is_paged() || cistern_pool_held_bytes(pool_) <= least_idle_bytes) return;
    const cistern_stats stats = stats_of(pool_);
    size_t most_bytes =
        stats.peak_live_bytes + std::max(least_idle_bytes, stats.peak_live_bytes / idle_peak_parts);
    // A host that is short of memory kills the program, where a device refuses and the pool gives
    // way.
    if (site_.is_pinned) {
        static const size_t host_bytes = info_of(cistern_pool_provider(pool_)).total_bytes;
        most_bytes = std::min(most_bytes, stats.live_bytes + host_bytes / idle_host_parts);
    }
    if (stats.held_bytes > most_bytes) cistern_pool_trim(pool_, most_bytes);
}

void Place::pin_for_good(const void *ptr, size_t size) {
    const auto start = reinterpret_cast<uintptr_t>(ptr);
    const std::lock_guard lock{mutex_};
    for (uintptr_t page = start / page_bytes; page * page_bytes < start + size; ++page) {
        const auto *byte = reinterpret_cast<const void *>(std::max(start, page * page_bytes));
        if (!pins_.contains(page) && cistern_region_pin(byte, 1) == CISTERN_OK) pins_[page] = byte;
    }
}

bool Block::is_whole_allocation() const {
    cistern_region_info region{sizeof region};
    return !place->is_paged() && opens == 0 && cistern_region_query(base, &region) == CISTERN_OK &&
           region.base == base;
}

std::shared_ptr<Place> Blocks::place_if_open(const Site &site) {
    const std::lock_guard lock{mutex_};
    const auto found = places_.find(site);
    return found == places_.end() ? nullptr : found->second;
}

// Opening calls the loader, whose lock another caller may hold. So ours is not held meanwhile.
std::shared_ptr<Place> Blocks::place_at(const Site &site, const MakeRecipe &recipe) {
    if (auto place = place_if_open(site)) return place;
    start_server();
    try {
        const auto made = std::make_shared<Place>(site, recipe());
        const std::lock_guard lock{mutex_};
        return places_.try_emplace(site, made).first->second;
    } catch (const std::runtime_error &error) {
        complain(error.what());
        return nullptr;
    }
}

std::vector<std::shared_ptr<Place>> Blocks::places() {
    const std::lock_guard lock{mutex_};
    std::vector<std::shared_ptr<Place>> all;
    all.reserve(places_.size());
    for (const auto &[site, place] : places_) all.push_back(place);
    return all;
}

Outcome Blocks::allocate(const Site &site, const MakeRecipe &recipe, size_t size, size_t alignment,
                         void *&ptr) {
    std::shared_ptr<Place> place;
    const auto attempt = [&] {
        place = place_at(site, recipe);
        if (place == nullptr) return CISTERN_UNSUPPORTED;
        return cistern_alloc(place->pool(), size, place->is_paged() ? alignment : 0, &ptr);
    };
    cistern_status status = attempt();
    // A cap that was asked for must not be dropped in silence.
    if (place == nullptr) return keys().has("limit") ? Outcome::no_room : Outcome::not_ours;
    if (status == CISTERN_UNAVAILABLE) {
        end([&](const Site &other) { return other == site; });
        status = attempt();
    } else if (status == CISTERN_OUT_OF_MEMORY) {
        const cistern_stats stats = stats_of(place->pool());
        if (size <= stats.limit_bytes - stats.held_bytes && trim_other_programs())
            status = attempt();
    }
    if (status == CISTERN_OK) {
        add(place, ptr, size, 0);
        return Outcome::done;
    }
    if (status != CISTERN_OUT_OF_MEMORY) return Outcome::not_ours;
    const std::string cause = cistern_last_error();
    const cistern_stats stats = stats_of(place->pool());
    const bool is_scattered = place->is_paged() && size <= idle_bytes_in(stats);
    complain(cause + (is_scattered ? "; the idle memory shares pages with live blocks, as it would "
                                     "not with --options backing=native"
                                   : ""));
    return Outcome::no_room;
}

void Blocks::add(const std::shared_ptr<Place> &place, void *base, size_t size, size_t opens) {
    const std::lock_guard lock{mutex_};
    blocks_.try_emplace(base, Block{place, static_cast<char *>(base), size, ++last_id_})
        .first->second.opens += opens;
}

// A page that has a block in it, at any of its addresses, cannot move.
size_t Blocks::spare_bytes(const Place &place) {
    const cistern_stats stats = stats_of(place.pool());
    const size_t idle_bytes = idle_bytes_in(stats);
    if (!place.is_paged() || idle_bytes == 0) return idle_bytes;
    std::vector<cistern_region_info> pages;
    const auto note = [](const cistern_region_info *page, void *list) {
        static_cast<std::vector<cistern_region_info> *>(list)->push_back(*page);
    };
    cistern_region_walk(place.pool(), nullptr, SIZE_MAX, note, &pages);
    std::set<void *> in_use;
    size_t spare = stats.held_bytes;
    const std::lock_guard lock{mutex_};
    for (const cistern_region_info &page : pages) {
        const auto after = blocks_.lower_bound(static_cast<char *>(page.base) + page.size);
        const bool has_block =
            after != blocks_.begin() &&
            std::less<const void *>{}(
                page.base, std::prev(after)->second.base + std::prev(after)->second.size);
        if (has_block && in_use.insert(page.home).second) spare -= std::min(spare, page.size);
    }
    return std::min(spare, idle_bytes);
}

std::optional<Block> Blocks::around(const void *ptr) {
    const std::lock_guard lock{mutex_};
    const auto after = blocks_.upper_bound(ptr);
    if (after == blocks_.begin()) return std::nullopt;
    const Block &block = std::prev(after)->second;
    return std::less{}(static_cast<const char *>(ptr),
                       static_cast<const char *>(block.base + block.size))
               ? std::optional{block}
               : std::nullopt;
}

void Blocks::set(const void *base, bool Block::*flag, bool value) {
    const std::lock_guard lock{mutex_};
    if (const auto found = blocks_.find(base); found != blocks_.end()) found->second.*flag = value;
}

bool Blocks::has_exports() {
    const std::lock_guard lock{mutex_};
    return std::ranges::any_of(blocks_, [](const auto &each) { return each.second.is_exported; });
}

bool Blocks::is_idle(const void *ptr) {
    cistern_block_info info{sizeof info};
    const cistern_pool *pool = cistern_pool_of(ptr);
    if (pool == nullptr || cistern_query(ptr, &info) == CISTERN_OK) return false;
    const std::lock_guard lock{mutex_};
    return std::ranges::any_of(places_,
                               [pool](const auto &each) { return each.second->pool() == pool; });
}

Outcome Blocks::to_free(const void *ptr, std::optional<Block> &block) {
    block = around(ptr);
    if (!block && !is_idle(ptr)) return Outcome::not_ours;
    if (block && block->base == ptr) return block->opens == 0 ? Outcome::done : Outcome::invalid;
    // The debug mode refuses it too, and tells where. It is in no hurry to reuse the address.
    if (cistern_pool *pool = cistern_pool_of(ptr);
        pool != nullptr && json_of(pool).find(R"("debug": true)") != std::string::npos)
        (void)cistern_free(const_cast<void *>(ptr));
    return Outcome::invalid;
}

// The entry goes first, since another thread may get the address at once.
Outcome Blocks::free(const Block &block, std::optional<void *> stream) {
    std::unique_lock lock{mutex_};
    auto entry = blocks_.extract(block.base);
    lock.unlock();
    if (!entry) return Outcome::invalid;
    if ((stream ? cistern_free_async(block.base, *stream) : cistern_free(block.base)) == CISTERN_OK)
        return Outcome::done;
    complain(cistern_last_error());
    lock.lock();
    blocks_.insert(std::move(entry));
    return Outcome::failed;
}

Outcome Blocks::close_import(const Block &block) {
    {
        const std::lock_guard lock{mutex_};
        const auto found = blocks_.find(block.base);
        if (found == blocks_.end()) return Outcome::invalid;
        if (--found->second.opens == 0) blocks_.erase(found);
    }
    return cistern_ipc_close(block.base) == CISTERN_OK ? Outcome::done : Outcome::failed;
}

void Blocks::add_peer(Vendor vendor, void *owner, void *peer) {
    const std::lock_guard lock{mutex_};
    peers_.emplace(vendor, owner, peer);
}

std::vector<void *> Blocks::users_of(const Site &site, void *current) {
    std::vector<void *> users{site.context};
    const auto note = [&](void *context) {
        if (context != nullptr && std::ranges::find(users, context) == users.end())
            users.push_back(context);
    };
    note(current);
    const std::lock_guard lock{mutex_};
    for (const auto &[vendor, owner, peer] : peers_) {
        if (vendor == site.vendor && (owner == site.context || site.is_pinned)) note(peer);
    }
    for (const auto &[other, place] : places_) {
        if (site.is_pinned && other.vendor == site.vendor) note(other.context);
    }
    return users;
}

void Blocks::end_context(Vendor vendor, void *context) {
    end([&](const Site &site) { return site.vendor == vendor && site.context == context; });
    const std::lock_guard lock{mutex_};
    std::erase_if(peers_, [&](const auto &pair) {
        const auto &[its_vendor, owner, peer] = pair;
        return its_vendor == vendor && (owner == context || peer == context);
    });
}

void Blocks::end(const std::function<bool(const Site &)> &is_ended) {
    const std::vector<std::shared_ptr<Place>> to_close_unlocked = places();
    std::vector<Block> ended;
    {
        const std::lock_guard lock{mutex_};
        std::erase_if(places_, [&](const auto &each) { return is_ended(each.first); });
        std::erase_if(blocks_, [&](const auto &each) {
            if (!is_ended(each.second.place->site())) return false;
            ended.push_back(each.second);
            return true;
        });
    }
    for (const Block &block : ended) {
        if (block.opens == 0) cistern_free(block.base);
        for (size_t open = 0; open < block.opens; ++open) cistern_ipc_close(block.base);
    }
}

Outcome find_range(const void *ptr, void **base, size_t *size) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block) return the<Blocks>().is_idle(ptr) ? Outcome::invalid : Outcome::not_ours;
    if (base != nullptr) *base = block->base;
    if (size != nullptr) *size = block->size;
    return Outcome::done;
}

bool is_unfit_for_drivers_ipc(const void *ptr) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block || block->is_whole_allocation()) return false;
    complain("a block that has guards cannot be shared with another process here; leave debug out");
    return true;
}

}  // namespace cistern::run
