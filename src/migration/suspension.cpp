// Suspending and resuming.
#include <utility>

#include "src/core/base/log.hpp"
#include "src/core/open/backing.hpp"
#include "src/core/open/device_binding.hpp"
#include "src/core/pool/pool.hpp"
#include "src/core/provider/provider_features.hpp"
#include "src/migration/backup.hpp"
#include "src/migration/operation.hpp"
#include "src/migration/page_restorer.hpp"
#include "src/support/try.hpp"

namespace cistern::migration {
namespace {

using core::check;
using core::Error;

constexpr size_t key_bytes = sizeof(cistern_option);
constexpr cistern_option keep_buffer{key_bytes, "keep_buffer", CISTERN_OPTION_BOOLEAN, nullptr,
                                     "on"};

// What has fallen back on other memory stays there.
Blocks paged_blocks(cistern_pool &pool) {
    Blocks paged;
    for (const cistern_block_record block : Blocks::of(pool)) {
        if (core::kind_at(*pool.provider, block.base) == pool.provider->info.kind) paged.add(block);
    }
    return paged;
}

void store(cistern_pool &pool, Blocks blocks, const Options &options) {
    const std::string_view contents = options.text("contents");
    Progress progress{&pool, contents == "drop" ? 0 : blocks.bytes()};
    const CopyWorkers workers{pool.provider.get(), nullptr, options.threads(), progress};
    Backup &backup = pool.extensions.ensure<Backup>();
    if (contents == "host")
        return backup.store_on_host(std::move(blocks), workers, options.number("keep_buffer") != 0);
    if (contents == "file")
        backup.store_in_folder(std::move(blocks), options.text("folder"), workers);
}

// After a failure the pool has no pages again, as far as the provider lets go of them.
void bring_back(cistern_pool &pool, const Blocks &live, size_t threads) {
    const Backup &backup = pool.extensions.ensure<Backup>();
    PageRestorer pages{pool};
    Progress progress{&pool, backup.stored_bytes()};
    try {
        backup.restore(live, {nullptr, pool.provider.get(), threads, progress},
                       [&](uintptr_t end) { pages.restore_below(end); });
    } catch (...) {
        core::insist("a suspended pool holds some memory",
                     [&] { return pool.mappings.drop_pages(); });
        throw;
    }
    pool.access.set_suspended(false);
    pool.extensions.tell(&core::Extension::resumed);
}

// Other processes may be taking memory at the same time, so this is no more than a warning.
void check_return(cistern_pool &pool, size_t room_before, size_t dropped_bytes) {
    const size_t room = core::room_bytes(*pool.provider);
    if (room_before == SIZE_MAX || room >= room_before + dropped_bytes / 2) return;
    core::log(CISTERN_LOG_WARNING,
              "%s: a suspend gave back %s, but the device has only %s more free; the driver or an "
              "importer may be keeping it, or another program has taken it",
              pool.provider->name.c_str(), kit::SizeText{dropped_bytes}.c_str(),
              kit::SizeText{room - std::min(room, room_before)}.c_str());
}

void suspend(cistern_pool &pool, const Options &options) {
    if ((std::string_view{options.text("contents")} == "file") !=
        (options.text("folder") != nullptr))
        throw Error{CISTERN_INVALID_ARGUMENT, "contents=file and folder go together"};
    const bool do_callers_wait = std::string_view{options.text("callers")} == "wait";
    Operation operation{pool, do_callers_wait ? core::Callers::wait : core::Callers::fail};
    if (pool.access.is_suspended()) return check(pool.mappings.drop_pages());
    if (!pool.settings.is_paged) {
        throw Error{CISTERN_UNSUPPORTED,
                    "the pool cannot keep its addresses: " + core::why_not_paged(pool) +
                        "; migrate or save it instead"};
    }
    operation.require_running();
    for (const core::Region &region : pool.mappings.regions.all()) {
        if (region.page != nullptr ||
            core::kind_at(*pool.provider, reinterpret_cast<void *>(region.base)) !=
                pool.provider->info.kind)
            continue;
        throw Error{CISTERN_UNSUPPORTED,
                    "the pool cannot keep its addresses: it has plain allocations; migrate or save "
                    "it instead"};
    }
    if (const cistern_provider &source = core::lowest(*pool.provider);
        source.ops.check_suspend != nullptr)
        check(source.ops.check_suspend(source.state));
    operation.claim_pages();
    operation.wait_for_work();
    pool.extensions.tell(&core::Extension::suspending);
    operation.trim();

    store(pool, paged_blocks(pool), options);
    // Only now: a driver takes some of the device's memory for the copies' streams and buffers.
    const size_t room_before =
        pool.accounting.held_bytes() == 0 ? SIZE_MAX : core::room_bytes(*pool.provider);
    // A page that has gone cannot be had back with its contents and its handles, so from here on
    // the suspend stands, whatever the driver keeps.
    operation.give_up_pages();
    pool.access.set_suspended(true);
    const bool has_dropped_all = core::insist("a suspended pool holds some memory",
                                              [&] { return pool.mappings.drop_pages(); });
    pool.extensions.tell(&core::Extension::suspended);
    if (has_dropped_all && room_before != SIZE_MAX)
        check_return(pool, room_before, pool.mappings.dropped_bytes());
}

void resume(cistern_pool &pool, const Options &options) {
    const Operation operation{pool, core::Callers::as_before};
    if (!pool.access.is_suspended()) {
        if (options.text("device") == nullptr ||
            std::cmp_equal(options.number("device"), pool.device.load()))
            return;
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the pool is not suspended, so it cannot change devices; suspend it first"};
    }
    // The pages of the blocks that were freed meanwhile are not brought back.
    operation.trim();
    const Blocks live = Blocks::of(pool);
    const int32_t old_device = pool.device;
    if (options.text("device") != nullptr) {
        check(pool.mappings.drop_pages());
        core::rebind(pool, options.number("device"));
    }
    try {
        bring_back(pool, live, options.threads());
    } catch (...) {
        const auto go_back = [&] {
            check(pool.mappings.drop_pages());
            core::rebind(pool, static_cast<uint64_t>(old_device));
        };
        if (pool.device != old_device)
            core::insist("a suspended pool stays with its new device",
                         [&] { return core::guarded(go_back); });
        throw;
    }
    pool.extensions.ensure<Backup>().finish(
        options.number("keep_buffer") != 0 && needs_driver(*pool.provider), options.threads());
}

}  // namespace
}  // namespace cistern::migration

using namespace cistern::core;
using namespace cistern::migration;

cistern_status cistern_pool_suspend(cistern_pool *pool, const char *options) {
    CISTERN_TRY(check_usable(pool, __func__));
    return guarded_as(__func__, [&] {
        suspend(*pool, {options,
                        {{key_bytes, "contents", CISTERN_OPTION_CHOICE, "host|file|drop", "host"},
                         {key_bytes, "folder", CISTERN_OPTION_TEXT, nullptr, nullptr},
                         {key_bytes, "callers", CISTERN_OPTION_CHOICE, "fail|wait", "fail"},
                         keep_buffer}});
    });
}

cistern_status cistern_pool_resume(cistern_pool *pool, const char *options) {
    CISTERN_TRY(check_usable(pool, __func__));
    return guarded_as(__func__, [&] {
        resume(*pool,
               {options,
                {{key_bytes, "device", CISTERN_OPTION_INTEGER, nullptr, nullptr}, keep_buffer}});
    });
}
