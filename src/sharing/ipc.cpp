#include <cistern/ipc.h>

#include "src/core/block/lookup.hpp"
#include "src/sharing/exporting/exports.hpp"
#include "src/sharing/importing/imports.hpp"
#include "src/support/try.hpp"

namespace cistern::sharing {
namespace {

using namespace core;

cistern_block_info exportable_block_around(const void *ptr, const char *function) {
    const cistern_block_info block = mapped_block_around(ptr, function);
    if (block.pool->settings.is_shareable) [[likely]]
        return block;
    const bool is_of_no_use =
        block.kind == CISTERN_MEMORY_PINNED || block.kind == CISTERN_MEMORY_MANAGED;
    raise(fail(CISTERN_UNSUPPORTED, "%s: %p is in a pool that is not shareable; %s", function, ptr,
               is_of_no_use ? "use device or host memory, and add shareable to the spec"
                            : "add shareable to its spec"));
}

}  // namespace

constinit ExtensionType exports_extension{.lock = &exports_lock,
                                          .after_fork_in_child = Exporter::abandon};

constinit ExtensionType imports_extension{
    .keys = keys,
    .read_settings = check_keys,
    .open = settle_keys,
    .lock = &imports_lock,
    .before_fork = Imports::before_fork,
    .after_fork_in_parent = Imports::after_fork_in_parent,
    .after_fork_in_child = Imports::after_fork_in_child,
};

}  // namespace cistern::sharing

using namespace cistern::sharing;

cistern_status cistern_ipc_can_export(const void *ptr) {
    const char *function = __func__;
    return guarded([&] {
        const cistern_block_info block = exportable_block_around(ptr, function);
        block.pool->mappings.regions.run_under(reinterpret_cast<uintptr_t>(block.base), block.size);
    });
}

cistern_status cistern_ipc_export(const void *ptr, cistern_ipc_handle *handle) {
    if (handle == nullptr) return fail_null(__func__, "handle");
    const char *function = __func__;
    const auto get_handle = [&] {
        const cistern_block_info block = exportable_block_around(ptr, function);
        check(guarded_as(function, [&] { Exports::get_handle(block, ptr, *handle); }));
    };
    return cistern::core::ExclusiveAccess::in_turn([&] { return guarded(get_handle); });
}

cistern_status cistern_ipc_open(cistern_pool *pool, const cistern_ipc_handle *handle, void **ptr) {
    if (ptr == nullptr) return fail_null(__func__, "ptr");
    *ptr = nullptr;
    if (handle == nullptr) return fail_null(__func__, "handle");
    CISTERN_TRY(check_usable(pool, __func__));
    return guarded_as(__func__, [&] { *ptr = Imports::open(*pool, read_handle(*handle)); });
}

cistern_status cistern_ipc_close(void *ptr) {
    return ptr == nullptr ? CISTERN_OK : guarded_as(__func__, [&] { Imports::close(ptr); });
}
