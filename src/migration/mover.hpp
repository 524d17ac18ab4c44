// Copies between a provider's memory and the host's. All of it throws Error.
#pragma once

#include "src/core/provider/provider.hpp"
#include "src/migration/layout.hpp"
#include "src/support/immovable.hpp"

namespace cistern::migration {

// Whether the provider's memory is copied by a driver, and not by the host.
bool needs_driver(const cistern_provider &provider);

// The driver would do it too when it pins, but for one thread at a time.
void fault_in(char *memory, size_t size);

class HostBuffer : support::Immovable {
public:
    explicit HostBuffer(size_t size);
    ~HostBuffer();

    // If the provider will not, copies still work, but more slowly.
    void pin(cistern_provider &provider);

    [[nodiscard]] char *data() const { return data_; }
    [[nodiscard]] size_t size() const { return size_; }

private:
    size_t size_;
    char *data_;
    core::ProviderReference pinner_;
};

// It has a stream of its own. Declare it after the memory that it copies: its end waits.
class Mover : support::Immovable {
public:
    explicit Mover(cistern_provider &provider);
    ~Mover();

    // These queue the copies between some bytes of an image, which are at host, and their places.
    void gather(const Layout &layout, size_t from, size_t size, char *host);
    void scatter(const Layout &layout, size_t from, size_t size, const char *host);

    void wait();

private:
    void copy(void *dst, const void *src, size_t size);

    const cistern_provider &provider_;
    const bool uses_driver_;
    void *stream_ = nullptr;
    bool has_stream_ = false;
    bool is_busy_ = false;
};

}  // namespace cistern::migration
