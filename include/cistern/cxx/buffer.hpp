// One block, with one owner.
#ifndef CISTERN_CXX_BUFFER_HPP
#define CISTERN_CXX_BUFFER_HPP

#include <cistern/cxx/pool.hpp>
#include <optional>
#include <type_traits>
#include <utility>

namespace CISTERN_MODULES_OWN cistern {

// Its elements are not set.
template <typename T = unsigned char>
class Buffer {
    static_assert(std::is_trivially_copyable_v<T>, "no constructor runs in a buffer");

public:
    Buffer() = default;

    // No work may be pending on it when it goes, other than on recorded streams.
    Buffer(const Pool &pool, size_t count)
        : pool_{pool}, data_{pool.allocate(detail::bytes_of<T>(count), alignof(T))}, size_{count} {}

    // It is allocated and freed in the order of the stream, which must outlast it.
    Buffer(const Pool &pool, size_t count, StreamRef stream)
        : pool_{pool},
          data_{pool.allocate_async(detail::bytes_of<T>(count), alignof(T), stream)},
          size_{count},
          stream_{stream.get()} {}

    Buffer(Buffer &&other) noexcept { swap(other); }
    Buffer &operator=(Buffer &&other) noexcept {
        Buffer{std::move(other)}.swap(*this);
        return *this;
    }
    ~Buffer() { stream_ ? cistern_free_async(data_, *stream_) : cistern_free(data_); }

    [[nodiscard]] T *data() const noexcept { return static_cast<T *>(data_); }
    [[nodiscard]] size_t size() const noexcept { return size_; }
    [[nodiscard]] size_t size_bytes() const noexcept { return size_ * sizeof(T); }

    void record_stream(StreamRef stream) const {
        throw_on_error(cistern_record_stream(data_, stream.get()));
    }

    void swap(Buffer &other) noexcept {
        std::swap(pool_, other.pool_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(stream_, other.stream_);
    }

private:
    std::optional<Pool> pool_;
    void *data_ = nullptr;
    size_t size_ = 0;
    std::optional<void *> stream_;
};

}  // namespace cistern

#endif
