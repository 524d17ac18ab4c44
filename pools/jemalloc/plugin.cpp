#include <cistern/jemalloc.h>

#include "pools/jemalloc/pool.hpp"
#include "src/support/bind.hpp"

namespace cistern::jemalloc {
namespace {

using support::op;

constexpr cistern_pool_thread_ops thread_ops{sizeof thread_ops, op<&Pool::attach>,
                                             op<&Pool::detach>};
constexpr cistern_pool_quiesce_ops quiesce_ops{sizeof quiesce_ops, op<&Pool::pause>,
                                               op<&Pool::resume>};
constexpr cistern_pool_walk_ops walk_ops{sizeof walk_ops, op<&Pool::walk>,
                                         op<&Pool::keep_alignment>};

const void *get_group(void *, cistern_pool_group group) {
    if (group == CISTERN_POOL_GROUP_THREADS) return &thread_ops;
    if (group == CISTERN_POOL_GROUP_WALK) return &walk_ops;
    return group == CISTERN_POOL_GROUP_QUIESCE ? &quiesce_ops : nullptr;
}

constexpr std::array<cistern_option, 2> keys{{
    {sizeof(cistern_option), library_key, CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), prefix_key, CISTERN_OPTION_TEXT, nullptr, nullptr},
}};

constexpr cistern_pool_ops pool_ops{
    .struct_size = sizeof(cistern_pool_ops),
    .options = keys.data(),
    .option_count = keys.size(),
    .create = Pool::create,
    .destroy = op<&Pool::destroy>,
    .alloc = op<&Pool::alloc>,
    .free = op<&Pool::free>,
    .query = Pool::query,
    .count = op<&Pool::count>,
    .reset = op<&Pool::reset>,
    .trim = op<&Pool::trim>,
    .get_group = get_group,
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "jemalloc", nullptr,
                                &pool_ops};

}  // namespace
}  // namespace cistern::jemalloc

const cistern_plugin *cistern_plugin_jemalloc() {
    return &cistern::jemalloc::plugin;
}
