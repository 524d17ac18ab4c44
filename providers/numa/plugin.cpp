// The provider numa: another provider's host memory, placed on chosen nodes.
#include <cistern/numa.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "providers/numa/placement.hpp"
#include "providers/numa/topology.hpp"
#include "src/support/bind.hpp"
#include "src/support/try.hpp"

namespace cistern::numa {
namespace {

using support::op;

class Provider {
public:
    explicit Provider(const cistern_provider_args &args)
        : services{*args.services}, upstream{*args.upstream}, device_{args.device} {}

    static Provider &from(void *provider) { return *static_cast<Provider *>(provider); }

    cistern_status open(const cistern_options *options) {
        placement_.policy = static_cast<Policy>(services.option_number(options, "policy"));
        CISTERN_TRY(check_upstream());
        CISTERN_TRY(read_nodes(options));
        CISTERN_TRY(read_split(options));
        (void)std::snprintf(name_.data(), name_.size(), "%s on node%s %s, beside %s%s",
                            services.option_text(options, "policy"),
                            choice_.nodes.count == 1 ? "" : "s", ListText{choice_.nodes}.c_str(),
                            choice_.cpus[0] == 0 ? "no processor" : "processors ",
                            choice_.cpus.data());
        return choice_.is_this_machine ? try_on_a_page() : CISTERN_OK;
    }

    void destroy() { kit::destroy(services, this); }

    cistern_status describe(cistern_provider_info *info) {
        info->device_name = name_.data();
        info->device = device_;
        info->device_count = static_cast<int32_t>(choice_.node_bound);
        if (is_confined() && choice_.total_bytes != 0) {
            info->total_bytes = choice_.is_this_machine && info->total_bytes != 0
                                    ? std::min(info->total_bytes, choice_.total_bytes)
                                    : choice_.total_bytes;
        }
        return CISTERN_OK;
    }

    cistern_status available(size_t *bytes) {
        if (!choice_.is_this_machine) return refuse_other_machine();
        CISTERN_TRY(upstream.ops->available(upstream.provider, bytes));
        if (is_confined()) *bytes = std::min(*bytes, placement_.available_bytes());
        return CISTERN_OK;
    }

    cistern_status alloc(size_t size, void **ptr) {
        return place(
            *ptr, size, [&] { return upstream.ops->alloc(upstream.provider, size, ptr); },
            [&] { free(*ptr, size); });
    }

    cistern_status free(void *ptr, size_t size) {
        return upstream.ops->free(upstream.provider, ptr, size);
    }

    cistern_status map(void *address, cistern_page page, size_t size) {
        return place(
            address, size, [&] { return pages->map(upstream.provider, address, page, size); },
            [&] { pages->unmap(upstream.provider, address, page, size); });
    }

    const cistern_services &services;
    const cistern_upstream &upstream;
    const cistern_virtual_memory_ops *pages = nullptr;  // the upstream's

private:
    // take has the upstream put memory at address, and undo has it take that back.
    template <typename Take, typename Undo>
    cistern_status place(void *const &address, size_t size, Take take, Undo undo) const {
        if (!choice_.is_this_machine) return refuse_other_machine();
        if (const ThreadPlacement early{placement_}; const cistern_status status = take())
            return status;
        const int error = placement_.apply(address, size);
        if (error == 0) return CISTERN_OK;
        undo();
        return refuse(error);
    }

    [[nodiscard]] bool is_confined() const {
        return placement_.policy == Policy::bind || placement_.policy == Policy::split;
    }

    static size_t system_page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

    cistern_status check_upstream() {
        const cistern_provider_info &info = *upstream.info;
        if (info.kind != CISTERN_MEMORY_HOST) {
            return services.fail(CISTERN_UNSUPPORTED,
                                 "numa places plain host memory, and %s gives another kind; pin "
                                 "placed memory with cistern_host_register",
                                 info.name);
        }
        if (info.alignment_bytes < system_page_bytes()) {
            return services.fail(CISTERN_UNSUPPORTED,
                                 "numa places whole pages, and %s gives parts of them", info.name);
        }
        const void *group = nullptr;
        upstream.ops->get_group(upstream.provider, CISTERN_FEATURE_VIRTUAL_MEMORY, &group);
        pages = static_cast<const cistern_virtual_memory_ops *>(group);
        return CISTERN_OK;
    }

    cistern_status read_nodes(const cistern_options *options) {
        const char *wanted = services.option_text(options, "nodes");
        const char *near = services.option_text(options, "near");
        if (device_ >= 0 && wanted != nullptr)
            return services.fail(CISTERN_INVALID_ARGUMENT, "write numa:N or nodes, not both");
        if (placement_.policy == Policy::local &&
            (device_ >= 0 || wanted != nullptr || near != nullptr)) {
            return services.fail(CISTERN_INVALID_ARGUMENT,
                                 "policy=local follows the thread that first touches a page, and "
                                 "takes no nodes");
        }
        std::array<char, 16> number{};
        (void)std::snprintf(number.data(), number.size(), "%d", device_);
        if (wanted == nullptr)
            wanted = device_ >= 0 ? number.data() : near != nullptr ? "nearest" : "all";
        const cistern_status status = choose_nodes(services, wanted, near, choice_);
        placement_.nodes = choice_.nodes;
        return status;
    }

    cistern_status read_split(const cistern_options *options) {
        const char *text = services.option_text(options, "weights");
        const bool has_stripe = services.option_text(options, "stripe") != nullptr;
        if (placement_.policy != Policy::split) {
            if (text == nullptr && !has_stripe) return CISTERN_OK;
            return services.fail(CISTERN_INVALID_ARGUMENT,
                                 "weights and stripe go with policy=split");
        }
        Numbers &weights = placement_.weights;
        while (text == nullptr && weights.count < placement_.nodes.count) weights.add(1);
        if (text != nullptr &&
            (std::strchr(text, '-') != nullptr || !weights.parse(text) ||
             weights.count != placement_.nodes.count || std::ranges::count(weights, 0U) != 0)) {
            return services.fail(CISTERN_INVALID_ARGUMENT,
                                 "weights needs a number from 1 to %u for each of the nodes %s, as "
                                 "in weights=\"3,1\"",
                                 most_nodes - 1, ListText{placement_.nodes}.c_str());
        }
        const size_t unit = std::max(upstream.info->granularity_bytes, system_page_bytes());
        const size_t stripe = has_stripe ? services.option_number(options, "stripe")
                                         : std::max(unit, size_t{2} << 20);
        placement_.stripe_bytes = stripe;
        if (stripe != 0 && stripe % unit == 0 && stripe <= size_t{1} << 40) return CISTERN_OK;
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "stripe must be a multiple of the page size, %s, and at most 1 TiB",
                             kit::SizeText{unit}.c_str());
    }

    // So that what this kernel or container will not do is refused at once.
    [[nodiscard]] cistern_status try_on_a_page() const {
        const size_t size = system_page_bytes();
        void *page = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) return refuse(ENOMEM);
        const int error = placement_.apply(page, size);
        munmap(page, size);
        return error == 0 ? CISTERN_OK : refuse(error);
    }

    [[nodiscard]] cistern_status refuse(int error) const {
        const char *advice =
            error == ENOMEM
                ? "the process may have too many mappings; raise stripe, or vm.max_map_count"
            : error == EPERM ? "a container needs the capability SYS_NICE"
            : error == ENOSYS
                ? "it was built without NUMA"
                : "the nodes must have memory, and preferring several takes Linux 5.15";
        std::array<char, 128> text{};
        return services.fail(error == ENOMEM ? CISTERN_OUT_OF_MEMORY : CISTERN_UNSUPPORTED,
                             "the kernel refused to place memory on node%s %s: %s; %s",
                             choice_.nodes.count == 1 ? "" : "s", ListText{choice_.nodes}.c_str(),
                             strerror_r(error, text.data(), text.size()), advice);
    }

    [[nodiscard]] cistern_status refuse_other_machine() const {
        return services.fail(CISTERN_UNSUPPORTED,
                             "hwloc describes another machine; unset HWLOC_XMLFILE and "
                             "HWLOC_SYNTHETIC, or set HWLOC_THISSYSTEM=1");
    }

    const int32_t device_;
    Choice choice_;
    Placement placement_;
    std::array<char, 320> name_{};
};

cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_provider_setup &setup = *args->setup;
    if (args->sub_device >= 0 || setup.context != nullptr || setup.device != nullptr ||
        setup.symbol_count != 0)
        return args->services->fail(CISTERN_INVALID_ARGUMENT,
                                    "numa takes no sub-device, context, device or ops table");
    auto *made = kit::create<Provider>(*args->services, *args);
    if (made == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status = made->open(args->options);
    if (status == CISTERN_OK) *provider = made;
    if (status != CISTERN_OK) made->destroy();
    return status;
}

// The op of the upstream's virtual memory group, as it is.
template <auto member, typename... Arguments>
cistern_status relay(void *provider, Arguments... arguments) {
    const Provider &self = Provider::from(provider);
    return (self.pages->*member)(self.upstream.provider, arguments...);
}

// The same for an op of the upstream itself. The kernel keeps a range's policy through them all.
template <auto member, typename... Arguments>
cistern_status relay_own(void *provider, Arguments... arguments) {
    const cistern_upstream &upstream = Provider::from(provider).upstream;
    const bool is_known = upstream.ops->struct_size >= sizeof(cistern_provider_ops);
    return is_known ? (upstream.ops->*member)(upstream.provider, arguments...)
                    : CISTERN_UNSUPPORTED;
}

using Pages = cistern_virtual_memory_ops;

constexpr Pages page_ops{sizeof page_ops,
                         relay<&Pages::reserve>,
                         relay<&Pages::unreserve>,
                         relay<&Pages::create_page>,
                         relay<&Pages::release_page>,
                         op<&Provider::map>,
                         relay<&Pages::unmap>,
                         relay<&Pages::reserve_at>};

cistern_status get_group(void *provider, cistern_feature feature, const void **ops) {
    const cistern_upstream &upstream = Provider::from(provider).upstream;
    const cistern_status status = upstream.ops->get_group(upstream.provider, feature, ops);
    *ops = feature == CISTERN_FEATURE_VIRTUAL_MEMORY ? &page_ops : nullptr;
    return status;
}

constexpr std::array<cistern_option, 6> keys{{
    {sizeof(cistern_option), "policy", CISTERN_OPTION_CHOICE,
     "bind|preferred|interleave|split|local", "bind"},
    {sizeof(cistern_option), "nodes", CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), "near", CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), "weights", CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), "stripe", CISTERN_OPTION_SIZE, nullptr, nullptr},
    {sizeof(cistern_option), "upstream", CISTERN_OPTION_TEXT, nullptr, "os"},
}};

constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = keys.data(),
    .option_count = keys.size(),
    .create = create,
    .destroy = op<&Provider::destroy>,
    .describe = op<&Provider::describe>,
    .alloc = op<&Provider::alloc>,
    .free = op<&Provider::free>,
    .get_group = get_group,
    .available = op<&Provider::available>,
    .discard = relay_own<&cistern_provider_ops::discard>,
    .zero = relay_own<&cistern_provider_ops::zero>,
    .move_page = relay_own<&cistern_provider_ops::move_page>,
};

constexpr cistern_plugin plugin{sizeof plugin, CISTERN_PLUGIN_ABI_VERSION, "numa", &provider_ops,
                                nullptr};

}  // namespace
}  // namespace cistern::numa

const cistern_plugin *cistern_plugin_numa() {
    return &cistern::numa::plugin;
}
