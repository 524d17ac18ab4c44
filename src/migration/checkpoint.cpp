// Saving, loading, restoring and inspecting.
#include "src/core/base/abi.hpp"
#include "src/migration/images/checkpoint_file.hpp"
#include "src/migration/operation.hpp"
#include "src/migration/relocation.hpp"
#include "src/support/try.hpp"

namespace cistern::migration {
namespace {

void save(cistern_pool &pool, const std::string &path, const Options &options) {
    const Operation operation{pool};
    operation.require_running();
    core::check(pool.extensions.ask(&core::Extension::check_labels));
    operation.wait_for_work();
    core::check(pool.extensions.ask(&core::Extension::prepare_save));
    const NamedBlocks blocks = named_blocks(pool);
    Progress progress{&pool, blocks.list.bytes()};
    write_checkpoint(path, pool.provider->info.kind, blocks,
                     {pool.provider.get(), nullptr, options.threads(), progress});
}

// The data is read twice, since the pool must not change for a file that turns out to be corrupt.
std::unique_ptr<cistern_relocation> load(cistern_pool &pool, const std::string &path,
                                         const Options &options, bool needs_map) {
    const core::ExclusiveAccess::Filling filling{pool.access};
    const Checkpoint checkpoint{path};
    const Blocks &blocks = checkpoint.blocks().list;
    Progress progress{&pool, 2 * blocks.bytes()};
    checkpoint.image().read({nullptr, nullptr, options.threads(), progress}, nullptr);

    NewBlocks fresh;
    if (std::string_view{options.text("addresses")} == "original") {
        fresh.place(pool, blocks);
    } else {
        fresh.allocate(pool, blocks, needs_map);
    }
    const Layout layout = layout_of(blocks, &fresh.addresses());
    checkpoint.image().read({nullptr, pool.provider.get(), options.threads(), progress}, &layout);
    auto map = std::make_unique<cistern_relocation>(blocks, fresh.addresses());
    fresh.keep(checkpoint.blocks(), core::Labels::take_ranks(blocks.size()));
    return map;
}

// The index of the block that each label means.
std::map<std::string_view, size_t> by_label(const NamedBlocks &blocks) {
    std::map<std::string_view, size_t> indices;
    for (const auto &[index, name] : blocks.names) {
        if (name.label.empty()) continue;
        size_t &meant = indices.emplace(name.label, index).first->second;
        if (name.label_rank > blocks.name_of(meant).label_rank) meant = index;
    }
    return indices;
}

// For each saved block, the start of the live one that it fills, and how far.
std::map<size_t, std::span<char>> match(const NamedBlocks &saved, const NamedBlocks &live,
                                        const std::string &path) {
    const std::map<std::string_view, size_t> sources = by_label(saved);
    std::map<size_t, std::span<char>> targets;
    for (const auto &[index, name] : live.names) {
        if (name.label.empty()) continue;
        const char *label = name.label.c_str();
        const auto source = sources.find(name.label);
        if (source == sources.end())
            core::raise(core::fail(CISTERN_STALE, R"("%s" has no block labelled "%s")",
                                   path.c_str(), label));
        std::optional<size_t> saved_bytes = saved.used_bytes_of(source->second);
        std::optional<size_t> live_bytes = live.used_bytes_of(index);
        if (!saved_bytes || !live_bytes) {
            saved_bytes = saved.list[source->second].size;
            live_bytes = live.list[index].size;
        }
        if (saved_bytes != live_bytes) {
            core::raise(core::fail(CISTERN_INVALID_ARGUMENT,
                                   R"("%s" has %zu bytes here, and %zu in "%s")", label,
                                   *live_bytes, *saved_bytes, path.c_str()));
        }
        const std::span target{static_cast<char *>(live.list[index].base), *live_bytes};
        if (!targets.emplace(source->second, target).second)
            core::raise(core::fail(CISTERN_INVALID_ARGUMENT,
                                   "two of the pool's blocks are labelled \"%s\"", label));
    }
    if (!targets.empty()) return targets;
    throw core::Error{CISTERN_INVALID_ARGUMENT,
                      "none of the pool's blocks has a label; label those that are to be filled"};
}

void restore(cistern_pool &pool, const std::string &path, const Options &options) {
    const Operation operation{pool};
    operation.require_running();
    core::check(pool.extensions.ask(&core::Extension::check_labels));
    const Checkpoint checkpoint{path};
    const Blocks &saved = checkpoint.blocks().list;
    const auto targets = match(checkpoint.blocks(), named_blocks(pool), path);
    Progress progress{&pool, 2 * saved.bytes()};
    checkpoint.image().read({nullptr, nullptr, options.threads(), progress}, nullptr);

    Layout layout;
    for (size_t index = 0, offset = 0; index < saved.size(); offset += saved[index++].size) {
        if (const auto target = targets.find(index);
            target != targets.end() && !target->second.empty())
            layout.add(offset, target->second.data(), target->second.size(), true);
    }
    operation.wait_for_work();
    checkpoint.image().read({nullptr, pool.provider.get(), options.threads(), progress}, &layout);
    for (const auto &[index, target] : targets)
        pool.extensions.tell(&core::Extension::restored, static_cast<const void *>(target.data()));
}

}  // namespace
}  // namespace cistern::migration

using namespace cistern::core;
using namespace cistern::migration;

cistern_status cistern_pool_save(cistern_pool *pool, const char *path, const char *options) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (path == nullptr) return fail_null(__func__, "path");
    return guarded_as(__func__, [&] { save(*pool, path, {options, {}}); });
}

cistern_status cistern_pool_load(cistern_pool *pool, const char *path, const char *options,
                                 cistern_relocation **map) {
    if (map != nullptr) *map = nullptr;
    CISTERN_TRY(check_usable(pool, __func__));
    if (path == nullptr) return fail_null(__func__, "path");
    return guarded_as(__func__, [&] {
        constexpr cistern_option addresses{sizeof addresses, "addresses", CISTERN_OPTION_CHOICE,
                                           "any|original", "any"};
        auto made = load(*pool, path, {options, {addresses}}, map != nullptr);
        if (map != nullptr) *map = made.release();
    });
}

cistern_status cistern_pool_restore(cistern_pool *pool, const char *path, const char *options) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (path == nullptr) return fail_null(__func__, "path");
    return guarded_as(__func__, [&] { restore(*pool, path, {options, {}}); });
}

cistern_status cistern_checkpoint_inspect(const char *path, cistern_checkpoint_info *info,
                                          void (*visit)(const cistern_saved_block *block,
                                                        void *user_data),
                                          void *user_data) {
    if (path == nullptr) return fail_null(__func__, "path");
    const char *function = __func__;
    return guarded([&] {
        const Checkpoint checkpoint{path};
        Progress unheard{nullptr, 0};
        checkpoint.image().read({nullptr, nullptr, Options{nullptr, {}}.threads(), unheard},
                                nullptr);
        if (info != nullptr) check(write_struct(info, checkpoint.info(), function));
        const NamedBlocks &blocks = checkpoint.blocks();
        for (size_t index = 0; index < blocks.list.size(); ++index) {
            const cistern_block_record record = blocks.list[index];
            const Labels::Name &name = blocks.name_of(index);
            const cistern_saved_block saved{sizeof saved, reinterpret_cast<uintptr_t>(record.base),
                                            record.size,  record.alignment,
                                            name.handle,  name.label.c_str()};
            if (visit != nullptr) visit(&saved, user_data);
        }
    });
}
