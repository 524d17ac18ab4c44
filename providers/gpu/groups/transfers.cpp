// The transfer group.
#include <cstring>
#include <mutex>

#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

cistern_status copy(Provider &self, void *dst, const void *src, size_t size,
                    void *stream) noexcept {
    return self.run_on_stream({joins_captures, "copy", size}, stream,
                              [&] { return self.driver().copy(dst, src, size, stream); });
}

bool is_private_page(Provider &owner, const void *ptr) noexcept {
    if (!owner.vendor().has_private_pages()) return false;
    const std::lock_guard lock{owner.mappings().lock};
    return owner.mappings().covers(ptr);
}

cistern_status copy_peer(Provider &self, void *dst, void *src_provider, const void *src,
                         size_t size, void *stream) noexcept {
    Provider &source = *static_cast<Provider *>(src_provider);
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

cistern_status fill(Provider &self, void *dst, const void *pattern, size_t pattern_size,
                    size_t size, void *stream) noexcept {
    uint32_t value = load<uint8_t>(pattern);
    if (pattern_size == 2) value = load<uint16_t>(pattern);
    if (pattern_size == 4) value = load<uint32_t>(pattern);
    return self.run_on_stream({joins_captures, "fill", size}, stream, [&] {
        return self.driver().fill(dst, value, pattern_size, size / pattern_size, stream);
    });
}

cistern_status create_transfer_stream(Provider &self, void **stream) noexcept {
    return self.run_on_device({needs_driver, "create a stream"},
                              [&] { return self.driver().create_transfer_stream(*stream); });
}

}  // namespace

constinit const cistern_transfer_ops transfer_ops{sizeof transfer_ops, op<copy>, op<fill>,
                                                  op<copy_peer>, op<create_transfer_stream>};

}  // namespace cistern::gpu
