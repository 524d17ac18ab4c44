#include "test/system/stress/world.hpp"

#include <dlfcn.h>

#include <cstdlib>

namespace cistern::stress {
namespace {

Pool open_pool(std::string spec) {
    Pool pool{{std::move(spec)}};
    INSIST(cistern_pool_open, pool.spec.c_str(), &pool.handle);
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    INSIST(cistern_provider_describe, cistern_pool_provider(pool.handle), &info);
    pool.kind = info.kind;
    pool.is_paged = pool.is_heap() &&
                    CALL(cistern_pool_suspend, pool.handle, nullptr).worked({CISTERN_UNSUPPORTED});
    INSIST(cistern_pool_resume, pool.handle, nullptr);
    return pool;
}

}  // namespace

World::World(const Options &its_options, test::Gpu &its_gpu) : options{its_options}, gpu{its_gpu} {
    // Under AddressSanitizer every host pool would otherwise leave its fast paths.
    setenv("CISTERN_DEBUG", "off", 1);
    const char *temporary = std::getenv("TMPDIR");
    folder = temporary == nullptr ? "/tmp" : temporary;
    // A sanitized exporter on a busy machine is slow to answer.
    const std::string keys = "ipc_timeout_ms=60000";
    const std::string host = "os," + keys;
    const std::string device = gpu.spec(keys);
    for (const std::string &spec : {
             host,
             host + ",limit=6MiB",
             host + ",backing=native,idle_limit=1MiB",
             host + ",shareable,backing=stable",
             host + ",pool=direct,limit=8MiB",
             host + ",pool=direct,shareable",
             host + ",pool=arena,limit=16MiB",
             host + ",debug=on,limit=16MiB",
             "file,size=16MiB,limit=12MiB,path=\"" + folder + "\"",
             device,
             device + ",streams=declared",
             device + ",limit=12MiB",
             device + ",limit=24MiB,streams=declared,slab_limit=4KiB,reserve=32MiB",
             device + ",shareable,idle_limit=4MiB,ipc_cache_pages=4",
             device + ",fallback=managed",
             device + ",pool=direct",
             device + ",pool=arena,limit=16MiB",
             device + ",debug=on,limit=24MiB",
             device + ",memory=pinned,limit=16MiB",
             device + ",memory=managed,streams=declared",
         }) {
        pools.push_back(open_pool(spec));
        recipes.push_back(pools.back());
    }
    pools.push_back(open_pool(host + ",name=shared"));
    pools.push_back(open_pool(device + ",name=shared_device,backing=native"));
    static_cast<Pool &>(restless.front()) = open_pool(host);
    static_cast<Pool &>(restless.back()) = open_pool(device);
}

std::vector<const Pool *> World::every_pool() const {
    std::vector<const Pool *> every;
    for (const Pool &pool : pools) every.push_back(&pool);
    for (const Pool &pool : restless) every.push_back(&pool);
    return every;
}

// They are opened and not linked, so the program also starts where one lacks a library.
std::vector<std::string_view> register_plugins() {
    constexpr std::string_view prefix = "cistern_plugin_";
    std::vector<std::string_view> absent;
    for (const std::string_view function : declared_functions) {
        if (!function.starts_with(prefix) || function == "cistern_plugin_register") continue;
        const std::string name{function.substr(prefix.size())};
        const std::string path = test::simulated_library_path("../libcistern_" + name + ".so");
        void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) {
            std::printf("skipped %s: %s\n", function.data(), dlerror());
            absent.push_back(function);
            continue;
        }
        const auto plugin =
            reinterpret_cast<const cistern_plugin *(*)()>(dlsym(library, function.data()));
        REQUIRE(plugin != nullptr);
        count_call(function);
        INSIST(cistern_plugin_register, plugin());
    }
    return absent;
}

}  // namespace cistern::stress
