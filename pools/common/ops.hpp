// A pool's tables, from the methods of its class that have the ops' names.
#pragma once

#include <cistern/plugin/kit.hpp>
#include <span>

#include "src/support/bind.hpp"

namespace cistern::pools {

using support::op;

template <typename Pool>
cistern_status create(const cistern_pool_args *args, void **pool) {
    *pool = kit::create<Pool>(*args->services, *args);
    return *pool == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
}

// Quiescing and walking, and threads if it has them.
template <typename Pool>
const void *usual_group(void * /*pool*/, cistern_pool_group group) {
    if constexpr (requires { &Pool::attach; }) {
        static constexpr cistern_pool_thread_ops threads{sizeof threads, op<&Pool::attach>,
                                                         op<&Pool::detach>};
        if (group == CISTERN_POOL_GROUP_THREADS) return &threads;
    }
    static constexpr cistern_pool_quiesce_ops quiesce{sizeof quiesce, op<&Pool::pause>,
                                                      op<&Pool::resume>};
    static constexpr cistern_pool_walk_ops walk{sizeof walk, op<&Pool::walk>,
                                                op<&Pool::keep_alignment>};
    if (group == CISTERN_POOL_GROUP_WALK) return &walk;
    return group == CISTERN_POOL_GROUP_QUIESCE ? &quiesce : nullptr;
}

template <typename Pool>
constexpr cistern_pool_ops ops_of(
    decltype(cistern_pool_ops::create) create, decltype(cistern_pool_ops::query) query,
    std::span<const cistern_option> keys = {},
    decltype(cistern_pool_ops::get_group) get_group = usual_group<Pool>) {
    cistern_pool_ops ops{.struct_size = sizeof ops,
                         .options = keys.data(),
                         .option_count = keys.size(),
                         .create = create,
                         .destroy = op<&Pool::destroy>,
                         .alloc = op<&Pool::alloc>,
                         .free = op<&Pool::free>,
                         .query = query,
                         .count = op<&Pool::count>,
                         .reset = op<&Pool::reset>,
                         .get_group = get_group};
    if constexpr (requires { &Pool::trim; }) ops.trim = op<&Pool::trim>;
    return ops;
}

}  // namespace cistern::pools
