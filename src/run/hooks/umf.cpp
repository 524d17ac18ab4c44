// Unified Runtime's pools of device and host memory on Level Zero become Cistern's heap. UMF knows
// where in an allocation each block is, so here blocks may share one.
#include <cistern/cistern.h>

#include <string_view>
#include <utility>

#include "src/run/hooks/dispatch.hpp"
#include "src/run/hooks/neighbours.hpp"
#include "src/run/hooks/provider_info.hpp"
#include "src/run/hooks/umf_waits.hpp"
#include "src/umf/api.hpp"

namespace cistern::run::unified {
namespace {

using Status = umf::Result;
using umf::Provider;

struct Library : Originals<Vendor::umf> {
    CISTERN_RUN_MEMBER(, umfPoolCreate, (const void *, Provider, const void *, uint32_t, void **))
    CISTERN_RUN_MEMBER(, umfMemoryProviderAlloc, (Provider, size_t, size_t, void **))
    CISTERN_RUN_MEMBER(, umfMemoryProviderFree, (Provider, void *, size_t))
    CISTERN_RUN_MEMBER(, umfMemoryProviderGetMinPageSize, (Provider, const void *, size_t *))
    CISTERN_RUN_MEMBER(, umfMemoryProviderGetName, (Provider, const char **))
    int (*version)() = find<int()>("umfGetCurrentVersion");
    const void *(*disjoint_ops)() = find<const void *()>("umfDisjointPoolOps");
};

// The name in a pool's parameters is all that tells its kind of memory.
struct Naming {
    const void *params;
    bool is_device;
    bool is_host;
};
constinit thread_local Naming last_naming{};

Word note_name(const void *params, const char *given) {
    const std::string_view name = given == nullptr ? "" : given;
    last_naming = {params, name == "Device", name == "Host"};
    return pass_on();
}

// Each of the two adapters has its own provider.
bool is_level_zero(Provider provider) {
    const char *name = "";
    return the<Library>().version() >> 16 == 1 &&
           the<Library>().umfMemoryProviderGetName(provider, &name) == Status::success &&
           (std::string_view{name} == "LEVEL_ZERO" || std::string_view{name} == "Level Zero");
}

// UMF's provider does not tell its device, so a share is one of the first's.
std::string limit_key() {
    if (!keys().word("limit").ends_with('%')) return keys().only({"limit"});
    cistern_provider *provider = nullptr;
    const bool is_made = cistern_provider_create("level_zero:0", nullptr, &provider) == CISTERN_OK;
    const size_t total_bytes = is_made ? info_of(provider).total_bytes : 0;
    cistern_provider_release(provider);
    return ",limit=" + std::to_string(keys().cap_bytes(total_bytes));
}

Status create_pool(const void *ops, Provider provider, const void *params, uint32_t flags,
                   void **pool) {
    const Library &library = the<Library>();
    const Naming naming = std::exchange(last_naming, {});
    if (params != naming.params || !(naming.is_device || naming.is_host) ||
        ops != library.disjoint_ops() || !is_level_zero(provider))
        return driver_says<Status>();
    start_server();
    const std::string options =
        naming.is_host ? "memory=pinned" + keys().only({"debug"})
                       : "memory=device" + limit_key() +
                             keys().only({"slack", "replace", "idle_limit", "slab_limit"});
    const Status status = library.umfPoolCreate(waiting_pool_ops(naming.is_host), provider,
                                                options.c_str(), flags, pool);
    if (status != Status::success) complain(cistern_last_error());
    return status;
}

}  // namespace
}  // namespace cistern::run::unified

// What the pool links to. The provider's own calls of the driver must meet no hook.
namespace cistern::umf {

Result umfMemoryProviderAlloc(Provider provider, size_t size, size_t alignment, void **ptr) {
    const run::Inside inside;
    const auto allocate = run::the<run::unified::Library>().umfMemoryProviderAlloc;
    const Result result = allocate(provider, size, alignment, ptr);
    return result != Result::success && run::trim_other_programs()
               ? allocate(provider, size, alignment, ptr)
               : result;
}

Result umfMemoryProviderFree(Provider provider, void *ptr, size_t size) {
    const run::Inside inside;
    return run::the<run::unified::Library>().umfMemoryProviderFree(provider, ptr, size);
}

Result umfMemoryProviderGetMinPageSize(Provider provider, const void *ptr, size_t *size) {
    return run::the<run::unified::Library>().umfMemoryProviderGetMinPageSize(provider, ptr, size);
}

}  // namespace cistern::umf

void cistern::run::add_umf_hooks(Hooks &hooks) {
    hooks.set({Symbol::umfDisjointPoolParamsSetName}, unified::note_name);
    hooks.set({Symbol::umfPoolCreate}, unified::create_pool);
}
