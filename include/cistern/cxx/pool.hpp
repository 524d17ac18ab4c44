// Pools and streams that close themselves.
#ifndef CISTERN_CXX_POOL_HPP
#define CISTERN_CXX_POOL_HPP

#include <cistern/cistern.h>

#include <cistern/cxx/error.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace CISTERN_MODULES_OWN cistern {

class Stream;

// A Stream, or the vendor's own handle; by default, the default stream.
class StreamRef {
public:
    StreamRef(void *handle = nullptr) noexcept : handle_{handle} {}
    // A template, so that nullptr and 0 do not match it.
    template <typename Own, std::enable_if_t<std::is_same_v<Own, Stream>, int> = 0>
    StreamRef(Own *) = delete;

    [[nodiscard]] void *get() const noexcept { return handle_; }

private:
    void *handle_;
};

// Copies are the same pool, which closes with the last of them and of its buffers and arrays.
class Pool {
public:
    explicit Pool(const std::string &spec) {
        cistern_pool *opened = nullptr;
        throw_on_error(cistern_pool_open(spec.c_str(), &opened));
        pool_.reset(opened, cistern_pool_close);
    }

    // It takes a reference of its own.
    explicit Pool(cistern_pool *pool) {
        throw_on_error(cistern_pool_retain(pool));
        pool_.reset(pool, cistern_pool_close);
    }

    // A move is a copy, since a container goes on using the allocator that it was moved from.
    Pool(const Pool &) = default;
    Pool &operator=(const Pool &) = default;

    [[nodiscard]] cistern_pool *get() const noexcept { return pool_.get(); }

    // Whatever returns a struct that may grow is inlined, or the linker could give a caller the
    // copy from a module that knows a longer one.
    [[nodiscard, gnu::always_inline]] cistern_provider_info info() const {
        cistern_provider_info info{};
        info.struct_size = sizeof info;
        throw_on_error(cistern_provider_describe(cistern_pool_provider(get()), &info));
        return info;
    }

    [[nodiscard, gnu::always_inline]] cistern_stats stats() const {
        cistern_stats stats{};
        stats.struct_size = sizeof stats;
        throw_on_error(cistern_pool_stats(get(), &stats));
        return stats;
    }

    void trim(size_t keep_bytes = 0) const { throw_on_error(cistern_pool_trim(get(), keep_bytes)); }

    void reset_peaks() const { throw_on_error(cistern_pool_reset_peaks(get())); }

    // As cistern_pool_set_limit. A size_t parameter would take a negative limit for a huge one.
    template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
    void set_limit(Integer limit_bytes) const {
        if constexpr (std::is_signed_v<Integer>) {
            if (limit_bytes < 0) throw InvalidArgument{"a limit cannot be negative"};
        }
        throw_on_error(cistern_pool_set_limit(get(), static_cast<size_t>(limit_bytes)));
    }

    // See migration.h.
    void suspend(const std::string &options = {}) const {
        throw_on_error(cistern_pool_suspend(get(), options.c_str()));
    }
    void resume(const std::string &options = {}) const {
        throw_on_error(cistern_pool_resume(get(), options.c_str()));
    }
    void save(const std::string &path, const std::string &options = {}) const {
        throw_on_error(cistern_pool_save(get(), path.c_str(), options.c_str()));
    }
    void restore(const std::string &path, const std::string &options = {}) const {
        throw_on_error(cistern_pool_restore(get(), path.c_str(), options.c_str()));
    }

    // As cistern_alloc and cistern_alloc_async.
    [[nodiscard]] void *allocate(size_t size, size_t alignment = 0) const {
        void *block = nullptr;
        throw_on_error(cistern_alloc(get(), size, alignment, &block));
        return block;
    }
    [[nodiscard]] void *allocate_async(size_t size, size_t alignment, StreamRef stream) const {
        void *block = nullptr;
        throw_on_error(cistern_alloc_async(get(), size, alignment, stream.get(), &block));
        return block;
    }

    friend bool operator==(const Pool &one, const Pool &other) noexcept {
        return one.get() == other.get();
    }
    friend bool operator!=(const Pool &one, const Pool &other) noexcept { return !(one == other); }

private:
    std::shared_ptr<cistern_pool> pool_;
};

// A new stream on the pool's device.
class Stream {
public:
    explicit Stream(const Pool &pool) : pool_{pool} {
        throw_on_error(cistern_stream_create(pool.get(), &stream_));
    }
    Stream(Stream &&other) noexcept
        : pool_{other.pool_}, stream_{std::exchange(other.stream_, nullptr)} {}
    Stream &operator=(Stream &&other) noexcept {
        std::swap(pool_, other.pool_);
        std::swap(stream_, other.stream_);
        return *this;
    }
    ~Stream() { cistern_stream_destroy(pool_.get(), stream_); }

    [[nodiscard]] void *get() const noexcept { return stream_; }
    operator StreamRef() const noexcept { return stream_; }
    void synchronize() const { throw_on_error(cistern_stream_synchronize(pool_.get(), stream_)); }

private:
    Pool pool_;
    void *stream_ = nullptr;
};

namespace detail {

template <typename T>
size_t bytes_of(size_t count) {
    if (count > SIZE_MAX / sizeof(T)) throw OutOfMemory{"the size in bytes overflows"};
    return count * sizeof(T);
}

}  // namespace detail

}  // namespace cistern

#endif
