// A stacked provider with a flaw of the test's choosing, for cistern check to catch:
// "flawed,upstream=os,flaw=...".
#include <sys/mman.h>
#include <unistd.h>

#include <cistern/plugin/kit.hpp>
#include <cstdlib>
#include <iterator>

namespace {

enum class Flaw {
    none,
    misalign,
    overlap,
    no_alias,
    retain,
    lose_waits,
    crash,
    exit,
    hang,
    chatter,
    neighbour,
    blind,
    private_import
};

constexpr cistern_option options[]{
    {sizeof(cistern_option), "upstream", CISTERN_OPTION_TEXT, nullptr, "os"},
    {sizeof(cistern_option), "flaw", CISTERN_OPTION_CHOICE,
     "none|misalign|overlap|no_alias|retain|lose_waits|crash|exit|hang|chatter|neighbour|blind|"
     "private_import",
     "none"}};

struct Provider {
    const cistern_services &services;
    const cistern_upstream &upstream;
    Flaw flaw;
    const cistern_stream_ops *streams = nullptr;  // the upstream's
    const cistern_sharing_ops *sharing = nullptr;
    std::atomic<size_t> readings{0};
    void *first_allocation = nullptr;
};

Provider &self(void *provider) {
    return *static_cast<Provider *>(provider);
}

cistern_status create(const cistern_provider_args *args, void **provider) {
    const auto flaw = static_cast<Flaw>(args->services->option_number(args->options, "flaw"));
    if (flaw == Flaw::chatter) std::puts("chatter");
    *provider = new Provider{*args->services, *args->upstream, flaw};
    return CISTERN_OK;
}

size_t shift_of(const Provider &provider) {
    return provider.flaw == Flaw::misalign ? 8 : 0;
}

size_t padded(const Provider &provider, size_t size) {
    return cistern::kit::align_up(size + shift_of(provider),
                                  provider.upstream.info->alignment_bytes);
}

cistern_status describe(void *provider, cistern_provider_info *info) {
    if (self(provider).flaw == Flaw::no_alias) info->flags |= CISTERN_PROVIDER_ALIASES_PAGES;
    return CISTERN_OK;
}

cistern_status allocate(void *pointer, size_t size, void **ptr) {
    Provider &provider = self(pointer);
    if (provider.flaw == Flaw::crash) std::abort();
    if (provider.flaw == Flaw::exit) _exit(0);
    while (provider.flaw == Flaw::hang) pause();
    const cistern_status status =
        provider.upstream.ops->alloc(provider.upstream.provider, padded(provider, size), ptr);
    if (status == CISTERN_OK) *ptr = static_cast<char *>(*ptr) + shift_of(provider);
    if (provider.flaw == Flaw::overlap) {
        if (provider.first_allocation == nullptr) provider.first_allocation = *ptr;
        *ptr = provider.first_allocation;
    }
    return status;
}

cistern_status release(void *pointer, void *ptr, size_t size) {
    const Provider &provider = self(pointer);
    if (provider.flaw == Flaw::retain) return CISTERN_OK;
    return provider.upstream.ops->free(provider.upstream.provider,
                                       static_cast<char *>(ptr) - shift_of(provider),
                                       padded(provider, size));
}

// Neither of these two is a fault: another program keeps taking the device's memory, or the figure
// does not follow this memory.
cistern_status available(void *pointer, size_t *bytes) {
    Provider &provider = self(pointer);
    const cistern_status status =
        provider.upstream.ops->available(provider.upstream.provider, bytes);
    if (provider.flaw == Flaw::neighbour) *bytes -= ++provider.readings % 1000 * (size_t{16} << 20);
    if (provider.flaw == Flaw::blind) *bytes = size_t{1} << 30;
    return status;
}

template <typename Op>
const cistern_stream_ops *upstream_group(const Provider &provider, Op cistern_stream_ops::*) {
    return provider.streams;
}

template <typename Op>
const cistern_sharing_ops *upstream_group(const Provider &provider, Op cistern_sharing_ops::*) {
    return provider.sharing;
}

template <auto member>
constexpr auto forward = [](void *provider, auto... arguments) {
    return (upstream_group(self(provider), member)->*member)(self(provider).upstream.provider,
                                                             arguments...);
};

using Streams = cistern_stream_ops;
constexpr Streams forgetful_streams{sizeof(Streams),
                                    forward<&Streams::create_stream>,
                                    forward<&Streams::destroy_stream>,
                                    forward<&Streams::describe_stream>,
                                    forward<&Streams::query_stream>,
                                    forward<&Streams::synchronize_stream>,
                                    forward<&Streams::create_event>,
                                    forward<&Streams::destroy_event>,
                                    forward<&Streams::record_event>,
                                    forward<&Streams::record_event_everywhere>,
                                    forward<&Streams::query_event>,
                                    forward<&Streams::synchronize_event>,
                                    [](void *, void *, void *) { return CISTERN_OK; }};

// In any process but the exporter's, an import is a copy of the memory.
cistern_sharing_ops copying_imports() {
    static std::atomic<bool> has_exported = false;
    using Sharing = cistern_sharing_ops;
    return {sizeof(Sharing),
            forward<&Sharing::describe>,
            forward<&Sharing::identify_device>,
            forward<&Sharing::find_device>,
            [](void *provider, void *ptr, size_t size, cistern_ticket *ticket) {
                has_exported = true;
                return forward<&Sharing::export_segment>(provider, ptr, size, ticket);
            },
            [](void *provider, const cistern_ticket *ticket, void **base) {
                *base = mmap(nullptr, ticket->size, PROT_READ | PROT_WRITE,
                             has_exported ? MAP_SHARED : MAP_PRIVATE, ticket->descriptor, 0);
                return *base == MAP_FAILED
                           ? self(provider).services.fail(CISTERN_IO_ERROR, "no mapping")
                           : CISTERN_OK;
            },
            forward<&Sharing::close_segment>};
}

// Gives this table in place of the upstream's, which it keeps.
template <typename Group>
cistern_status replace(const Provider &provider, cistern_feature feature, const void **ops,
                       const Group &own, const Group *&upstream) {
    const cistern_status status =
        provider.upstream.ops->get_group(provider.upstream.provider, feature, ops);
    upstream = static_cast<const Group *>(std::exchange(*ops, &own));
    return status;
}

cistern_status get_group(void *pointer, cistern_feature feature, const void **ops) {
    Provider &provider = self(pointer);
    if (feature == CISTERN_FEATURE_VIRTUAL_MEMORY && provider.flaw != Flaw::no_alias) {
        return provider.services.fail(CISTERN_UNSUPPORTED, "it would hide the flaws");
    }
    *ops = nullptr;
    if (feature == CISTERN_FEATURE_STREAMS && provider.flaw == Flaw::lose_waits)
        return replace(provider, feature, ops, forgetful_streams, provider.streams);
    static const cistern_sharing_ops sharing = copying_imports();
    if (feature == CISTERN_FEATURE_SHARING && provider.flaw == Flaw::private_import)
        return replace(provider, feature, ops, sharing, provider.sharing);
    return CISTERN_OK;
}

constexpr cistern_provider_ops ops{sizeof ops,
                                   options,
                                   std::size(options),
                                   create,
                                   [](void *provider) { delete &self(provider); },
                                   describe,
                                   allocate,
                                   release,
                                   get_group,
                                   available};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "flawed", &ops, nullptr};

}  // namespace

CISTERN_PLUGIN_EXPORT const cistern_plugin *cistern_plugin_flawed() {
    return &plugin;
}
