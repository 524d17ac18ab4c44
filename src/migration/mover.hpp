// Copies between a provider's memory and the host's. All of it throws Error.
#pragma once

#include "src/core/provider/provider.hpp"
#include "src/migration/layout.hpp"

namespace cistern::migration {

// Whether the provider's memory is copied by a driver, and not by the host.
bool needs_driver(const cistern_provider &provider);

class HostBuffer {
public:
    explicit HostBuffer(size_t size);
    ~HostBuffer();
    HostBuffer(const HostBuffer &) = delete;
    HostBuffer &operator=(const HostBuffer &) = delete;

    // False if the provider will not. Copies then still work, but more slowly.
    bool pin(cistern_provider &provider);

    [[nodiscard]] char *data() const { return data_; }
    [[nodiscard]] size_t size() const { return size_; }

private:
    size_t size_;
    char *data_;
    core::ProviderReference pinner_;
};

// It has a stream of its own. Declare it after the memory that it copies: its end waits.
class Mover {
public:
    explicit Mover(cistern_provider &provider);
    ~Mover();
    Mover(const Mover &) = delete;
    Mover &operator=(const Mover &) = delete;

    // These queue the copies between some bytes of an image, which are at host, and their places.
    void gather(const Layout &layout, size_t from, size_t size, char *host);
    void scatter(const Layout &layout, size_t from, size_t size, const char *host);
    void copy(void *dst, const void *src, size_t size);

    void wait();

private:
    void *stream();

    const cistern_provider &provider_;
    const bool uses_driver_;
    void *stream_ = nullptr;
    bool has_stream_ = false;
    bool is_busy_ = false;
};

}  // namespace cistern::migration
