// The provider fixed: a buffer of the caller's, which it never touches.
#include <charconv>
#include <string_view>

#include "providers/os/extents.hpp"
#include "providers/os/os.hpp"
#include "src/support/bind.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

using support::op;

// What a pool on any kind of memory aligns its blocks to.
constexpr size_t unit_bytes = 256;
// Under this, a pool has no room for its smallest slab or chunk.
constexpr size_t least_bytes = 4096;

struct Fixed {
    // The provider's ops.
    void destroy() { kit::destroy(services, this); }
    cistern_status describe(cistern_provider_info *info);
    cistern_status get_group(cistern_feature feature, const void **ops);
    cistern_status alloc(size_t size, void **ptr) { return extents.take(size, ptr); }

    cistern_status free(void *ptr, size_t size) {
        extents.put_back(ptr, size);
        return CISTERN_OK;
    }

    cistern_status available(size_t *bytes) {
        *bytes = extents.free_bytes();
        return CISTERN_OK;
    }

    const cistern_services &services;
    const cistern_upstream *upstream;
    Extents extents{services};
};

// 0 if it is none.
uintptr_t parse_address(std::string_view text) {
    const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    text.remove_prefix(is_hexadecimal ? 2 : 0);
    uintptr_t address = 0;
    const char *end = text.data() + text.size();
    return std::from_chars(text.data(), end, address, is_hexadecimal ? 16 : 10).ptr == end ? address
                                                                                           : 0;
}

// Pools would copy it in the wrong way.
cistern_status check_kind(const cistern_services &services, const cistern_upstream &upstream,
                          uintptr_t address) {
    const void *table = nullptr;
    if (upstream.ops->get_group(upstream.provider, CISTERN_FEATURE_CLASSIFICATION, &table) !=
        CISTERN_OK)
        return CISTERN_OK;
    const auto *ptr = reinterpret_cast<const void *>(address);
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
    int32_t device = -1;
    const auto *ops = static_cast<const cistern_classification_ops *>(table);
    CISTERN_TRY(ops->classify(upstream.provider, ptr, &kind, &device));
    const cistern_provider_info &info = *upstream.info;
    if (kind == info.kind && (kind != CISTERN_MEMORY_DEVICE || device == info.device))
        return CISTERN_OK;
    return services.fail(CISTERN_INVALID_ARGUMENT,
                         "%p is not the kind of memory that the upstream %s gives; name the "
                         "buffer's own device and memory there",
                         ptr, info.name);
}

cistern_status create(const cistern_provider_args *args, void **provider) {
    const cistern_services &services = *args->services;
    const char *text = services.option_text(args->options, "address");
    const uintptr_t address = text == nullptr ? 0 : parse_address(text);
    const uint64_t size = services.option_number(args->options, "size");
    if (address == 0 || size == 0 || (args->device >= 0 && args->upstream == nullptr)) {
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "fixed needs a buffer, as in fixed,address=0x7f0000000000,size=1GiB; "
                             "for a GPU's memory add upstream=\"cuda:0\"");
    }
    const size_t lead = -address % unit_bytes;
    if (size > 0 - address || size < lead + least_bytes) {
        return services.fail(CISTERN_INVALID_ARGUMENT,
                             "the buffer must end within the address space, and have %zu bytes "
                             "that are aligned to %zu",
                             least_bytes, unit_bytes);
    }
    if (args->upstream != nullptr) CISTERN_TRY(check_kind(services, *args->upstream, address));
    auto *self = kit::create<Fixed>(services, services, args->upstream);
    if (self == nullptr) return CISTERN_OUT_OF_MEMORY;
    // The very last unit of the address space has no address for its end.
    const size_t usable_bytes = std::min(size, UINTPTR_MAX - address) - lead;
    const cistern_status status = self->extents.open(reinterpret_cast<void *>(address + lead),
                                                     kit::align_down(usable_bytes, unit_bytes));
    if (status == CISTERN_OK) *provider = self;
    if (status != CISTERN_OK) self->destroy();
    return status;
}

cistern_status Fixed::describe(cistern_provider_info *info) {
    if (upstream == nullptr) {
        info->device_name = "host";
        info->kind = CISTERN_MEMORY_HOST;
        info->device = -1;
    }
    info->total_bytes = extents.size();
    info->alignment_bytes = unit_bytes;
    info->granularity_bytes = least_bytes;
    info->flags &= ~CISTERN_PROVIDER_ALIASES_PAGES;
    return CISTERN_OK;
}

cistern_status Fixed::get_group(cistern_feature feature, const void **ops) {
    *ops = nullptr;
    switch (feature) {
        case CISTERN_FEATURE_STREAMS:
        case CISTERN_FEATURE_TRANSFERS:
        case CISTERN_FEATURE_CLASSIFICATION:
        case CISTERN_FEATURE_HINTS:
        case CISTERN_FEATURE_REGISTRATION:
        case CISTERN_FEATURE_CAPTURES:
            if (upstream != nullptr) return CISTERN_OK;
            return services.fail(CISTERN_UNSUPPORTED,
                                 "fixed with no upstream is plain host memory");
        default:
            return services.fail(
                CISTERN_UNSUPPORTED,
                "fixed has only the caller's buffer, and does not know how that was mapped");
    }
}

constexpr std::array options{
    cistern_option{sizeof(cistern_option), "address", CISTERN_OPTION_TEXT, nullptr, nullptr},
    cistern_option{sizeof(cistern_option), "size", CISTERN_OPTION_SIZE, nullptr, nullptr},
    cistern_option{sizeof(cistern_option), "upstream", CISTERN_OPTION_TEXT, nullptr, nullptr}};

constexpr cistern_provider_ops provider_ops{
    .struct_size = sizeof(cistern_provider_ops),
    .options = options.data(),
    .option_count = options.size(),
    .create = create,
    .destroy = op<&Fixed::destroy>,
    .describe = op<&Fixed::describe>,
    .alloc = op<&Fixed::alloc>,
    .free = op<&Fixed::free>,
    .get_group = op<&Fixed::get_group>,
    .available = op<&Fixed::available>,
};

}  // namespace

constinit const cistern_plugin fixed_plugin{sizeof fixed_plugin, CISTERN_PLUGIN_ABI_VERSION,
                                            "fixed", &provider_ops, nullptr};

}  // namespace cistern::os
