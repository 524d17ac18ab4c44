#include <cistern/handle.h>

#include <cstring>

#include "src/core/block/labels.hpp"
#include "src/core/block/lookup.hpp"

using namespace cistern::core;

cistern_status cistern_block_get_handle(const void *ptr, uint64_t *handle) {
    if (handle == nullptr) return fail_null(__func__, "handle");
    const char *function = __func__;
    return guarded([&] { *handle = Labels::ensure(ptr, nullptr, function); });
}

cistern_status cistern_block_set_label(const void *ptr, const char *label) {
    if (label == nullptr) label = "";
    if (strnlen(label, CISTERN_LABEL_BYTES) == CISTERN_LABEL_BYTES)
        return fail(CISTERN_INVALID_ARGUMENT, "%s: a label has at most %d bytes", __func__,
                    CISTERN_LABEL_BYTES - 1);
    const char *function = __func__;
    return guarded([&] { Labels::ensure(ptr, label, function); });
}

cistern_status cistern_block_get_label(const void *ptr, char label[CISTERN_LABEL_BYTES]) {
    if (label == nullptr) return fail_null(__func__, "label");
    const char *function = __func__;
    return guarded([&] {
        const cistern_block_info block = own_block_around(ptr, function);
        label[Labels::of(*block.pool, block.base).label.copy(label, CISTERN_LABEL_BYTES - 1)] =
            '\0';
    });
}

cistern_status cistern_handle_find(cistern_pool *pool, const char *label, uint64_t *handle) {
    if (label == nullptr) return fail_null(__func__, "label");
    if (handle == nullptr) return fail_null(__func__, "handle");
    if (pool != nullptr) CISTERN_TRY(check_open(pool, __func__));
    return guarded_as(__func__, [&] { *handle = Labels::find(pool, label); });
}

cistern_status cistern_handle_resolve(cistern_pool *pool, uint64_t handle, size_t offset,
                                      void **ptr) {
    if (ptr == nullptr) return fail_null(__func__, "ptr");
    *ptr = nullptr;
    if (pool != nullptr) CISTERN_TRY(check_open(pool, __func__));
    return guarded_as(__func__, [&] { *ptr = Labels::resolve(pool, handle, offset); });
}
