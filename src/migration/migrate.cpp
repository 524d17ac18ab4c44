#include <cistern/transfer.h>

#include <chrono>

#include "src/core/alloc/alloc.hpp"
#include "src/core/base/log.hpp"
#include "src/migration/copy_workers.hpp"
#include "src/migration/operation.hpp"
#include "src/migration/relocation.hpp"
#include "src/support/try.hpp"

namespace cistern::migration {
namespace {

// Within one driver a large block goes straight across. The rest go through the host, many at a
// time.
void copy_blocks(cistern_pool &from, cistern_pool &to, const Blocks &blocks,
                 const std::vector<void *> &addresses, size_t threads) {
    constexpr size_t least_direct_bytes = size_t{1} << 20;
    cistern_provider &source = *from.provider;
    cistern_provider &target = *to.provider;
    const bool has_one_driver =
        needs_driver(source) && needs_driver(target) && core::share_driver(source, target);
    Progress progress{&from, blocks.bytes()};
    Blocks staged;
    std::vector<void *> staged_addresses;
    for (size_t index = 0; index < blocks.size(); ++index) {
        const cistern_block_record record = blocks[index];
        if (has_one_driver && record.size >= least_direct_bytes) {
            core::check(cistern_copy(addresses[index], record.base, record.size));
            progress.advance(record.size);
        } else {
            staged.add(record);
            staged_addresses.push_back(addresses[index]);
        }
    }
    const Layout old_places = layout_of(staged);
    const Layout new_places = layout_of(staged, &staged_addresses);
    CopyWorkers{&source, &target, threads, progress}.run(
        staged.bytes(), [&](Worker &worker, size_t offset, size_t size) {
            worker.gather(old_places, offset, size, worker.buffer());
            worker.send_buffer(new_places, offset, size);
        });
}

// The data is whole in its new place by now, so nothing here fails the migration.
void vacate(cistern_pool &from, const Operation &operation, const Blocks &blocks) {
    for (const cistern_block_record block : blocks)
        core::insist("a block that was migrated stays live",
                     [&] { return core::free_admitted(from, block.base); });
    from.access.count_migration();
    from.extensions.drop_cached();
    core::insist("a pool that was migrated still holds memory",
                 [&] { return core::guarded([&] { operation.trim(); }); });
}

// A graph would go on using the old addresses. A driver tells of one's end a moment after it.
void refuse_under_graphs(const cistern_pool &pool) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds{100};
    while (pool.brackets.unreleased != 0 ||
           (pool.captures.has_graphs != nullptr && pool.captures.has_graphs(pool.state) != 0)) {
        if (pool.brackets.unreleased != 0 || std::chrono::steady_clock::now() > deadline)
            throw core::Error{
                CISTERN_BUSY,
                "a captured graph or a partition has the pool's addresses; destroy the "
                "graph, and release its capture or the partition, first"};
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
}

std::unique_ptr<cistern_relocation> migrate(cistern_pool &from, cistern_pool &to,
                                            const Options &options, bool needs_map) {
    Operation operation{from};
    operation.require_running();
    const core::ExclusiveAccess::Filling filling{to.access};
    core::check(from.extensions.ask(&core::Extension::check_movable));
    operation.claim_pages();
    operation.wait_for_work();
    refuse_under_graphs(from);
    // The two may draw on the same memory.
    operation.trim();
    const NamedBlocks named = named_blocks(from);
    const Blocks &blocks = named.list;

    NewBlocks fresh;
    fresh.allocate(to, blocks, needs_map);
    copy_blocks(from, to, blocks, fresh.addresses(), options.threads());
    auto map = std::make_unique<cistern_relocation>(blocks, fresh.addresses());
    fresh.keep(named);
    operation.give_up_pages();
    vacate(from, operation, blocks);
    return map;
}

}  // namespace
}  // namespace cistern::migration

using namespace cistern::core;
using namespace cistern::migration;

cistern_status cistern_pool_migrate(cistern_pool *from, cistern_pool *to, const char *options,
                                    cistern_relocation **map) {
    if (map != nullptr) *map = nullptr;
    if (from == nullptr || to == nullptr)
        return fail_null(__func__, from == nullptr ? "from" : "to");
    CISTERN_TRY(check_usable(from, __func__));
    CISTERN_TRY(check_usable(to, __func__));
    if (from == to)
        return fail(CISTERN_INVALID_ARGUMENT, "%s: from and to are the same pool", __func__);
    return guarded_as(__func__, [&] {
        auto made = migrate(*from, *to, {options, {}}, map != nullptr);
        if (map != nullptr) *map = made.release();
    });
}

cistern_status cistern_pool_set_progress_callback(cistern_pool *pool,
                                                  cistern_progress_callback callback,
                                                  void *user_data) {
    CISTERN_TRY(check_open(pool, __func__));
    return guarded([&] {
        auto &set = pool->extensions.ensure<ProgressCallback>();
        const std::lock_guard lock{locks::tables};
        set.callback = callback;
        set.user_data = user_data;
    });
}
