// The transfer group.
#include <cstring>
#include <mutex>

#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

cistern_status copy(void *provider, void *dst, const void *src, size_t size,
                    void *stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_stream({joins_captures, "copy", size}, stream,
                              [&] { return self.driver().copy(dst, src, size, stream); });
}

bool is_private_page(Provider &owner, const void *ptr) noexcept {
    if (!owner.vendor().has_private_pages()) return false;
    bool is_mapped = false;
    const std::lock_guard lock{owner.mappings().lock};
    owner.mappings().visit_all([&](const Mappings::Mapping *mapping) {
        is_mapped =
            reinterpret_cast<uintptr_t>(ptr) - reinterpret_cast<uintptr_t>(mapping->address) <
            mapping->size;
        return !is_mapped;
    });
    return is_mapped;
}

cistern_status copy_peer(void *provider, void *dst, void *src_provider, const void *src,
                         size_t size, void *stream) noexcept {
    Provider &self = Provider::from(provider);
    Provider &source = Provider::from(src_provider);
    Site to{nullptr, self.device()};
    Site from{nullptr, source.device()};
    return self.run_on_stream({needs_driver, "copy between devices", size}, stream, [&] {
        if (is_private_page(self, dst) || is_private_page(source, src)) {
            return because(Outcome::unsupported,
                           "no other device reaches mapped pages; open the pool with "
                           "backing=native, or use cistern_copy");
        }
        return self.own_context(to.context)
            .then([&] { return source.own_context(from.context); })
            .then([&] { return self.driver().copy_peer(dst, to, src, from, size, stream); });
    });
}

template <typename Value>
uint32_t load(const void *pattern) noexcept {
    Value value = 0;
    std::memcpy(&value, pattern, sizeof value);
    return value;
}

cistern_status fill(void *provider, void *dst, const void *pattern, size_t pattern_size,
                    size_t size, void *stream) noexcept {
    Provider &self = Provider::from(provider);
    uint32_t value = load<uint8_t>(pattern);
    if (pattern_size == 2) value = load<uint16_t>(pattern);
    if (pattern_size == 4) value = load<uint32_t>(pattern);
    return self.run_on_stream({joins_captures, "fill", size}, stream, [&] {
        return self.driver().fill(dst, value, pattern_size, size / pattern_size, stream);
    });
}

cistern_status create_transfer_stream(void *provider, void **stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({needs_driver, "create a stream"},
                              [&] { return self.driver().create_transfer_stream(*stream); });
}

}  // namespace

constinit const cistern_transfer_ops transfer_ops{sizeof transfer_ops, copy, fill, copy_peer,
                                                  create_transfer_stream};

}  // namespace cistern::gpu
