#include "src/core/block/lookup.hpp"

namespace cistern::core {

cistern_block_info own_block_around(const void *ptr, const char *function) {
    cistern_block_info block{};
    const Ownership ownership = locate(ptr, block);
    if (ownership == Ownership::imported) {
        check(fail(CISTERN_UNSUPPORTED, "%s: %p is imported, and only its exporter can do that",
                   function, ptr));
    }
    if (ownership != Ownership::live) raise(refuse_pointer(ptr, function));
    if (block.pool->mode == PoolMode::inherited) check(check_usable(block.pool, function));
    return block;
}

cistern_block_info mapped_block_around(const void *ptr, const char *function) {
    const cistern_block_info block = own_block_around(ptr, function);
    if (block.pool->mode != PoolMode::open) check(block.pool->access.admit_alloc(function));
    check(check_memory(*block.pool));
    return block;
}

cistern_status refuse_pointer(const void *ptr, const char *function) {
    cistern_block_info block{};
    const Ownership ownership = locate(ptr, block);
    if (ownership == Ownership::imported) {
        return fail(
            CISTERN_UNKNOWN_POINTER,
            "%s: %p is imported, and so is its exporter's; end its use with cistern_ipc_close",
            function, ptr);
    }
    if (ownership == Ownership::live && block.base != ptr) {
        return fail(CISTERN_UNKNOWN_POINTER,
                    "%s: %p is %td bytes inside the block at %p; pass the block's start", function,
                    ptr, static_cast<const char *>(ptr) - static_cast<char *>(block.base),
                    block.base);
    }
    return fail(CISTERN_UNKNOWN_POINTER, "%s: %p is in no live block: %s", function, ptr,
                ownership == Ownership::foreign
                    ? "it was freed already, or came from another allocator"
                    : "it was freed or closed already, or never allocated");
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_pool *cistern_pool_of(const void *ptr) {
    const QueryScope scope;
    const MappedRange *found = find_range(ptr);
    const PoolMode mode = found == nullptr ? PoolMode::closed : found->owner->mode.load();
    return mode == PoolMode::closed || mode == PoolMode::imported ? nullptr : found->owner;
}
