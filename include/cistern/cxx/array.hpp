// Arrays in any kind of memory, counted by reference. See array.h for the full contract.
#ifndef CISTERN_CXX_ARRAY_HPP
#define CISTERN_CXX_ARRAY_HPP

#include <array>
#include <cistern/cxx/block.hpp>
#include <cistern/cxx/pool.hpp>
#include <cistern/cxx/view.hpp>
#include <complex>
#include <optional>

namespace CISTERN_MODULES_OWN cistern {

enum class Side { host = CISTERN_SIDE_HOST, device = CISTERN_SIDE_DEVICE };

// Fortran's default logical, which is wider than bool.
enum class Logical : int32_t { no, yes };

namespace detail {

template <typename T>
inline constexpr cistern_element element_of =
    std::is_same_v<T, bool> || std::is_same_v<T, Logical> ? CISTERN_ELEMENT_LOGICAL
    : std::is_floating_point_v<T>                         ? CISTERN_ELEMENT_REAL
    : std::is_unsigned_v<T>                               ? CISTERN_ELEMENT_UNSIGNED
    : std::is_integral_v<T>                               ? CISTERN_ELEMENT_INTEGER
                                                          : CISTERN_ELEMENT_OTHER;
template <typename Part>
inline constexpr cistern_element element_of<std::complex<Part>> = CISTERN_ELEMENT_COMPLEX;

// One reference.
class ArrayReference {
public:
    ArrayReference() = default;
    ArrayReference(const ArrayReference &other) noexcept : handle_{other.handle_} {
        if (handle_ != nullptr) cistern_array_retain(handle_);
    }
    ArrayReference(ArrayReference &&other) noexcept
        : handle_{std::exchange(other.handle_, nullptr)} {}
    ArrayReference &operator=(ArrayReference other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~ArrayReference() {
        if (handle_ != nullptr) cistern_array_release(handle_);
    }

    [[nodiscard]] cistern_array *get() const noexcept { return handle_; }
    void take_over(cistern_array *handle) noexcept { handle_ = handle; }

    // It is inlined for the reason that Pool::info is.
    [[nodiscard, gnu::always_inline]] cistern_array_info info() const {
        cistern_array_info found{};
        found.struct_size = sizeof found;
        throw_on_error(cistern_array_describe(handle_, &found));
        return found;
    }

private:
    cistern_array *handle_ = nullptr;
};

template <typename T>
struct Same {
    using Type = T;
};

}  // namespace detail

// Copies share the elements, which start unset. The last one frees them behind the work on every
// stream that the array has been given. A stream argument is as in array.h.
template <typename T, size_t Rank, Layout Order = Layout::row_major>
class Array {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                  "elements are copied as bytes");
    static_assert(Rank <= CISTERN_ARRAY_MAX_RANK);

public:
    using Extents = std::array<int64_t, Rank>;
    using ViewType = View<T, Rank, Order>;

    Array() = default;

    Array(const Pool &pool, const Extents &extents) {
        const cistern_shape shape = shape_of(extents);
        cistern_array *made = nullptr;
        throw_on_error(cistern_array_create(pool.get(), &shape, &made));
        own(made, extents);
    }

    // With a stream of its own, which its other calls then take by default.
    Array(const Pool &pool, const Extents &extents, StreamRef stream) {
        const cistern_shape shape = shape_of(extents);
        cistern_array *made = nullptr;
        throw_on_error(cistern_array_create_async(pool.get(), &shape, stream.get(), &made));
        own(made, extents);
    }

    template <typename... Numbers,
              std::enable_if_t<sizeof...(Numbers) == Rank && (std::is_integral_v<Numbers> && ...),
                               int> = 0>
    Array(const Pool &pool, Numbers... extents)
        : Array{pool, Extents{static_cast<int64_t>(extents)...}} {}

    // One that was made elsewhere, as in Fortran. It takes a reference of its own.
    explicit Array(cistern_array *handle) {
        throw_on_error(cistern_array_retain(handle));
        handle_.take_over(handle);
        check_and_view();
    }

    // With a side for the host too.
    static Array mirrored(const Pool &pool, const Extents &extents,
                          const std::optional<Pool> &host_pool = {},
                          std::optional<StreamRef> stream = {}) {
        const cistern_shape shape = shape_of(extents);
        cistern_array *made = nullptr;
        cistern_pool *hosts = host_pool ? host_pool->get() : nullptr;
        throw_on_error(stream ? cistern_array_create_mirrored_async(pool.get(), hosts, &shape,
                                                                    stream->get(), &made)
                              : cistern_array_create_mirrored(pool.get(), hosts, &shape, &made));
        Array array;
        array.own(made, extents);
        return array;
    }

    // On another process's block, which that must keep meanwhile. pool names the device.
    static Array open(const Pool &pool, const IpcHandle &exported, const Extents &extents) {
        const cistern_shape shape = shape_of(extents);
        cistern_array *made = nullptr;
        throw_on_error(cistern_array_open(pool.get(), &exported, &shape, &made));
        Array array;
        array.own(made, extents);
        return array;
    }

    explicit operator bool() const noexcept { return handle() != nullptr; }
    [[nodiscard]] cistern_array *handle() const noexcept { return handle_.get(); }
    [[nodiscard]] Pool pool() const { return Pool{info().pool}; }

    // For kernels.
    [[nodiscard]] ViewType view() const noexcept { return *this ? device_ : ViewType{}; }
    [[nodiscard]] T *data() const noexcept { return view().data(); }
    [[nodiscard]] size_t size() const noexcept { return view().size(); }
    [[nodiscard]] int64_t extent(size_t dimension) const noexcept {
        return view().extent(dimension);
    }
    // The index that Fortran has for a view's 0.
    [[nodiscard]] int64_t lower_bound(size_t dimension) const {
        return info().shape->lower_bounds[dimension];
    }

    [[nodiscard]] bool has_host_view() const { return info().host != nullptr; }
    [[nodiscard]] ViewType host_view() const {
        const cistern_array_info found = info();
        if (found.host != nullptr) return view_at(found.host, found.shape->extents, dimensions);
        throw RuntimeError{"the array is on the device alone; mirror it, or copy it",
                           CISTERN_UNSUPPORTED};
    }

    // These are of the device's side.
    void set_label(const std::string &label) const { cistern::set_label(info().device, label); }
    [[nodiscard]] std::string label() const { return label_of(info().device); }
    [[nodiscard]] IpcHandle ipc_handle() const { return ipc_handle_of(info().device); }

    // Throws if the other side of a mirrored array has changes too.
    void modify(Side side) const {
        throw_on_error(cistern_array_modify(handle(), static_cast<cistern_side>(side), 0));
    }
    // The same, but it gives those changes up.
    void overwrite(Side side) const {
        throw_on_error(cistern_array_modify(handle(), static_cast<cistern_side>(side), 1));
    }
    void sync(Side side, StreamRef stream = {}) const {
        throw_on_error(cistern_array_sync(handle(), static_cast<cistern_side>(side), stream.get()));
    }

    void fill(const T &value, StreamRef stream = {}) const {
        throw_on_error(cistern_array_fill(handle(), &value, stream.get()));
    }

    void record_stream(StreamRef stream) const {
        throw_on_error(cistern_array_record_stream(handle(), stream.get()));
    }

    // These two are false where the hint does not apply, as to all but managed memory.
    bool prefetch(Side side = Side::device, StreamRef stream = {}) const {
        void *chosen = stream.get() != nullptr ? stream.get() : info().stream;
        record_stream(chosen);
        return applied(cistern_prefetch(data(), size() * sizeof(T), number_of(side), chosen));
    }
    bool advise(cistern_advice advice, Side side = Side::device) const {
        return applied(cistern_advise(data(), size() * sizeof(T), advice, number_of(side)));
    }

private:
    static constexpr std::make_index_sequence<Rank> dimensions{};

    // This and info are inlined for the reason that Pool::info is.
    [[gnu::always_inline]] static cistern_shape shape_of(const Extents &extents) {
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): GCC clears a whole one slowly.
        cistern_shape shape;
        shape.struct_size = sizeof shape;
        shape.element_bytes = sizeof(T);
        shape.alignment = alignof(T);
        shape.element = detail::element_of<T>;
        shape.is_column_major = Order == Layout::column_major;
        shape.rank = Rank;
        for (size_t at = 0; at < CISTERN_ARRAY_MAX_RANK; ++at)
            shape.extents[at] = at < Rank ? extents[at] : 0;
        for (int64_t &bound : shape.lower_bounds) bound = 0;
        return shape;
    }

    template <size_t... Dimension>
    static ViewType view_at(void *data, const int64_t *extents,
                            std::index_sequence<Dimension...> /*all*/) {
        return {static_cast<T *>(data), extents[Dimension]...};
    }

    [[nodiscard]] bool applied(cistern_status status) const {
        if (status != CISTERN_UNSUPPORTED) throw_on_error(status);
        return status == CISTERN_OK && size() != 0;
    }

    [[nodiscard]] int32_t number_of(Side side) const {
        return side == Side::host ? CISTERN_DEVICE_HOST : pool().info().device;
    }

    [[nodiscard, gnu::always_inline]] cistern_array_info info() const { return handle_.info(); }

    // It takes the reference over.
    void own(cistern_array *made, const Extents &extents) {
        handle_.take_over(made);
        device_ = view_at(info().device, extents.data(), dimensions);
    }

    // A type that Cistern does not know, such as a vendor's complex, goes by its size.
    void check_and_view() {
        const cistern_array_info found = info();
        const cistern_shape &shape = *found.shape;
        constexpr cistern_element element = detail::element_of<T>;
        if (shape.element_bytes != sizeof(T) ||
            (shape.element != element && element != CISTERN_ELEMENT_OTHER))
            throw InvalidArgument{"the array has another type of element"};
        if (shape.rank != Rank) throw InvalidArgument{"the array has another rank"};
        if (Rank > 1 && (shape.is_column_major != 0) != (Order == Layout::column_major))
            throw InvalidArgument{
                "the array has the other layout; Fortran's and Julia's are column_major"};
        device_ = view_at(found.device, shape.extents, dimensions);
    }

    detail::ArrayReference handle_;
    ViewType device_;
};

template <typename T, size_t Rank, Layout Order>
void deep_copy(const Array<T, Rank, Order> &dst, const Array<T, Rank, Order> &src,
               StreamRef stream = {}) {
    throw_on_error(cistern_array_copy(dst.handle(), src.handle(), stream.get()));
}

// It may return before the copy is done.
template <typename T, size_t Rank, Layout Order>
void deep_copy_async(const Array<T, Rank, Order> &dst, const Array<T, Rank, Order> &src,
                     StreamRef stream) {
    throw_on_error(cistern_array_copy_async(dst.handle(), src.handle(), stream.get()));
}

namespace detail {

template <typename One, typename Other, size_t Rank, Layout Order>
void check_extents(View<One, Rank, Order> one, View<Other, Rank, Order> other) {
    for (size_t at = 0; at < Rank; ++at) {
        if (one.extent(at) != other.extent(at))
            throw InvalidArgument{"deep_copy: the extents differ"};
    }
}

}  // namespace detail

// From and to other memory of any kind, such as View{vector.data(), rows, columns}.
template <typename T, size_t Rank, Layout Order>
void deep_copy(const Array<T, Rank, Order> &dst,
               typename detail::Same<View<const T, Rank, Order>>::Type src, StreamRef stream = {}) {
    detail::check_extents(dst.view(), src);
    throw_on_error(
        cistern_array_write(dst.handle(), src.data(), src.size() * sizeof(T), stream.get()));
}

template <typename T, size_t Rank, Layout Order>
void deep_copy(typename detail::Same<View<T, Rank, Order>>::Type dst,
               const Array<T, Rank, Order> &src, StreamRef stream = {}) {
    detail::check_extents(dst, src.view());
    throw_on_error(
        cistern_array_read(src.handle(), dst.data(), dst.size() * sizeof(T), stream.get()));
}

}  // namespace cistern

#endif
