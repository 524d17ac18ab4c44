#include "src/migration/mover.hpp"

#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/core/base/error.hpp"
#include "src/core/base/log.hpp"
#include "src/platform/memory.hpp"

namespace cistern::migration {

using core::check;
using core::is_present;

bool needs_driver(const cistern_provider &provider) {
    if (provider.info.kind <= CISTERN_MEMORY_PINNED) return false;
    if (is_present(provider.transfers) || provider.info.kind == CISTERN_MEMORY_MANAGED)
        return is_present(provider.transfers);
    throw core::Error{CISTERN_UNSUPPORTED,
                      provider.name + " cannot copy, and the host cannot reach its memory"};
}

void fault_in(char *memory, size_t size) {
    constexpr size_t least_page_bytes = 4096;
    for (size_t offset = 0; offset < size; offset += least_page_bytes) memory[offset] = 0;
}

// Some drivers pin only whole pages, of up to this size.
HostBuffer::HostBuffer(size_t size)
    : size_{kit::align_up(std::max<size_t>(size, 1), size_t{64} << 10)},
      data_{static_cast<char *>(platform::map_pages(size_))} {
    if (data_ == nullptr) throw std::bad_alloc{};
    platform::prefer_huge_pages(data_, size_);
}

HostBuffer::~HostBuffer() {
    // Memory that the driver still has pinned must not be reused.
    if (pinner_ != nullptr && (pinner_->inherited || !core::insist("a buffer stays pinned", [this] {
                                   return pinner_->registration.unpin(pinner_->registration.state,
                                                                      data_, size_);
                               })))
        return;
    platform::unmap_pages(data_, size_);
}

void HostBuffer::pin(cistern_provider &provider) {
    const auto &ops = provider.registration;
    if (pinner_ != nullptr || !is_present(ops)) return;
    if (ops.pin(ops.state, data_, size_) == CISTERN_OK) pinner_ = core::retain(provider);
}

Mover::Mover(cistern_provider &provider)
    : provider_{provider}, uses_driver_{needs_driver(provider)} {}

Mover::~Mover() {
    const auto &ops = provider_.streams;
    if (is_busy_)
        core::insist("copies are still running",
                     [&] { return ops.synchronize_stream(ops.state, stream_); });
    if (has_stream_)
        core::insist("a stream is left over",
                     [&] { return ops.destroy_stream(ops.state, stream_); });
}

void Mover::gather(const Layout &layout, size_t from, size_t size, char *host) {
    layout.visit(from, size, [&](size_t offset, const char *address, size_t bytes) {
        copy(host + offset, address, bytes);
    });
}

void Mover::scatter(const Layout &layout, size_t from, size_t size, const char *host) {
    layout.visit(from, size, [&](size_t offset, char *address, size_t bytes) {
        copy(address, host + offset, bytes);
    });
}

void Mover::copy(void *dst, const void *src, size_t size) {
    if (!uses_driver_) {
        std::memcpy(dst, src, size);
        return;
    }
    if (!has_stream_) check(provider_.streams.create_stream(provider_.streams.state, &stream_));
    has_stream_ = true;
    is_busy_ = true;
    check(provider_.transfers.copy(provider_.transfers.state, dst, src, size, stream_));
}

void Mover::wait() {
    if (is_busy_) check(provider_.streams.synchronize_stream(provider_.streams.state, stream_));
    is_busy_ = false;
}

}  // namespace cistern::migration
