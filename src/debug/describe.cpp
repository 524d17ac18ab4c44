// A pool's blocks, settings and statistics, for the program to read.
#include <cistern/debug.h>

#include "src/core/block/live_blocks.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/core/provider/provider_factory.hpp"
#include "src/debug/guard.hpp"
#include "src/support/json_string.hpp"
#include "src/support/kind_names.hpp"
#include "src/support/try.hpp"

namespace cistern::debug {
namespace {

using Members = std::map<std::string, std::string, std::less<>>;  // each value is JSON

template <typename List = std::initializer_list<std::pair<std::string_view, std::string>>>
std::string object(const List &members) {
    std::string text;
    for (const auto &[key, value] : members)
        text.append(text.empty() ? "{" : ", ").append(json_string(key)).append(": ").append(value);
    return text + "}";
}

std::string value_of(const cistern_option &key, const cistern_options &options) {
    const char *text = core::option_text(&options, key.key);
    const uint64_t number = core::option_number(&options, key.key);
    if (text == nullptr) return "null";
    switch (key.type) {
        case CISTERN_OPTION_BOOLEAN:
            return number != 0 ? "true" : "false";
        case CISTERN_OPTION_SIZE:
        case CISTERN_OPTION_INTEGER:
            return std::to_string(number);
        case CISTERN_OPTION_PERCENTAGE:
            return {text, std::strlen(text) - 1};
        default:
            return json_string(text);
    }
}

std::string settings_of(const cistern_pool &pool) {
    const cistern_provider &provider = core::without_fallback(*pool.provider);
    const core::Spec &spec = provider.recipe.spec;
    const core::Keys provider_keys = core::provider_keys(spec.provider);
    const cistern_options provider_options = core::resolve_options(spec.settings, provider_keys, 0);
    Members members;
    for (const cistern_option &key : provider_keys) {
        const std::string prefix = core::declares(pool.settings.keys, key.key) ? "provider." : "";
        members[prefix + key.key] = value_of(key, provider_options);
    }
    for (const cistern_option &key : pool.settings.keys)
        members[key.key] = value_of(key, pool.settings.options);
    // What was left open, or could not be had.
    members["memory"] = json_string(kind_names.at(provider.info.kind));

    if (!pool.settings.is_paged) members["backing"] = json_string("native");
    members["backing_reason"] = json_string(pool.settings.backing_reason);
    if (!core::is_present(pool.provider->fallback)) members["fallback"] = json_string("none");
    if (members["debug"] == "null") members["debug"] = "false";
    if (!provider.upstreams.empty())
        members["upstream"] = json_string(provider.upstreams.front()->canonical_spec);
    return object(members);
}

std::string statistics_of(cistern_pool &pool) {
    using std::to_string;
    cistern_stats stats{};
    stats.struct_size = sizeof stats;
    core::check(cistern_pool_stats(&pool, &stats));
    return object(
        {{"live_blocks", to_string(stats.live_blocks)},
         {"live_bytes", to_string(stats.live_bytes)},
         {"held_bytes", to_string(stats.held_bytes)},
         {"peak_held_bytes", to_string(stats.peak_held_bytes)},
         {"limit_bytes", stats.limit_bytes == SIZE_MAX ? "null" : to_string(stats.limit_bytes)},
         {"moved_pages", to_string(stats.moved_pages)},
         {"suspended_bytes", to_string(stats.suspended_bytes)},
         {"imported_bytes", to_string(stats.imported_bytes)},
         {"peak_live_bytes", to_string(stats.peak_live_bytes)}});
}

std::string labels_of(const cistern_pool &pool) {
    std::multimap<size_t, std::string, std::greater<>> by_bytes;
    core::Labels::sum(pool, [&](std::string_view label, core::Holding holding) {
        by_bytes.emplace(holding.bytes, object({{"label", json_string(label)},
                                                {"live_blocks", std::to_string(holding.blocks)},
                                                {"live_bytes", std::to_string(holding.bytes)}}));
    });
    std::string text;
    for (const auto &[bytes, holder] : by_bytes)
        text.append(text.empty() ? "" : ", ").append(holder);
    return "[" + text + "]";
}

std::string describe(cistern_pool &pool) {
    const bool has_guard = pool.extensions.find<Guard>() != nullptr &&
                           pool.provider->info.kind <= CISTERN_MEMORY_PINNED;
    const char *checker = has_guard ? platform::checker::name() : nullptr;
    return object({{"provider", json_string(pool.provider->name)},
                   {"checker", checker == nullptr ? "null" : json_string(checker)},
                   {"settings", settings_of(pool)},
                   {"statistics", statistics_of(pool)},
                   {"labels", labels_of(pool)}});
}

}  // namespace
}  // namespace cistern::debug

using namespace cistern::core;

cistern_status cistern_pool_walk(cistern_pool *pool,
                                 void (*visit)(const cistern_live_block *block, void *user_data),
                                 void *user_data) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (visit == nullptr) return fail_null(__func__, "visit");
    return guarded_as(__func__, [&] {
        // All is listed first, so that a failure visits nothing and visit may close the pool.
        std::vector<std::pair<cistern_block_record, std::string>> live;
        for (const cistern_block_record &record : BlockList::of(*pool)) {
            if (record.is_kept_for_graph == 0)
                live.emplace_back(record, Labels::of(*pool, record.base).label);
        }
        for (const auto &[record, label] : live) {
            const cistern_live_block block{sizeof block, record.base, record.size, label.c_str()};
            visit(&block, user_data);
        }
    });
}

cistern_status cistern_pool_list(void (*visit)(cistern_pool *pool, void *user_data),
                                 void *user_data) {
    if (visit == nullptr) return fail_null(__func__, "visit");
    return guarded([&] {
        visit_open_pools([&](cistern_pool &pool) {
            visit(&pool, user_data);
            return false;
        });
    });
}

cistern_status cistern_pool_json(cistern_pool *pool,
                                 void (*receive)(const char *json, void *user_data),
                                 void *user_data) {
    CISTERN_TRY(check_open(pool, __func__));
    if (receive == nullptr) return fail_null(__func__, "receive");
    return guarded([&] { receive(cistern::debug::describe(*pool).c_str(), user_data); });
}
