#include <cistern/jemalloc.h>

#include "pools/common/ops.hpp"
#include "pools/jemalloc/pool.hpp"

namespace cistern::jemalloc {
namespace {

constexpr std::array<cistern_option, 2> keys{{
    {sizeof(cistern_option), library_key, CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), prefix_key, CISTERN_OPTION_TEXT, nullptr, nullptr},
}};

constexpr cistern_pool_ops pool_ops = pools::ops_of<Pool>(Pool::create, Pool::query, keys);

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "jemalloc", nullptr,
                                &pool_ops};

}  // namespace
}  // namespace cistern::jemalloc

const cistern_plugin *cistern_plugin_jemalloc() {
    return &cistern::jemalloc::plugin;
}
