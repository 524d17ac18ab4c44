#include "src/core/open/backing.hpp"

namespace cistern::core {
namespace {

// Empty if it can have them.
std::string obstacle_to_pages(const cistern_pool &pool) {
    cistern_provider &provider = *pool.provider;
    if (cistern_provider_supports(&provider, CISTERN_FEATURE_VIRTUAL_MEMORY) != CISTERN_OK)
        return cistern_last_error();
    // A page means something only to the level of a stack that made it.
    const bool exports_pages = is_present(provider.page_sharing) &&
                               provider.page_sharing.state == provider.virtual_memory.state;
    if (exports_pages || !pool.settings.is_shareable) return {};
    return "it is shareable, and " + provider.name + " shares only plain allocations";
}

}  // namespace

std::string choose_backing(cistern_options &options, const cistern_provider &provider,
                           const std::string &settled) {
    cistern_options::Value &backing = options.values.at(backing_key.key);
    if (backing.text != "auto") return "it was opened with backing=" + backing.text;
    const cistern_provider &source = lowest(provider);
    const bool may_object = is_present(provider.virtual_memory) && source.ops.why_plain != nullptr;
    const char *objection = may_object ? source.ops.why_plain(source.state) : nullptr;
    const char *usual = objection == nullptr ? "moving" : "native";
    const Settings chosen{{backing_key.key, settled.empty() ? usual : settled}};
    backing = resolve_options(chosen, {backing_key}, 0).values.at(backing_key.key);
    return objection == nullptr ? "nothing in this process needs plain allocations" : objection;
}

void apply_backing(cistern_pool &pool) {
    const std::string_view backing = option_text(&pool.settings.options, backing_key.key);
    const KeptMessage kept;
    const std::string obstacle = backing == "native" ? "" : obstacle_to_pages(pool);
    if (!obstacle.empty()) pool.settings.backing_reason = obstacle;
    pool.settings.is_paged = backing != "native" && obstacle.empty();
    pool.settings.moves_pages = pool.settings.is_paged && backing == "moving";
    if (pool.settings.is_paged &&
        (pool.provider->info.flags & CISTERN_PROVIDER_RESET_TAKES_PAGES) != 0)
        pool.check_every_alloc();
}

std::string why_not_paged(const cistern_pool &pool) {
    std::string obstacle = obstacle_to_pages(pool);
    if (!obstacle.empty()) return obstacle;
    return "it takes plain allocations, since " + pool.settings.backing_reason +
           "; open it with backing=moving or backing=stable";
}

}  // namespace cistern::core
