// Saving, loading and inspecting.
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
