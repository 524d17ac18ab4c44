// Ordinary Kokkos views whose memory is a pool's.
#ifndef CISTERN_CXX_KOKKOS_HPP
#define CISTERN_CXX_KOKKOS_HPP

#include <Kokkos_Core.hpp>
#include <cistern/cxx/array.hpp>

namespace CISTERN_MODULES_OWN cistern {

namespace detail {

// The stream of an execution space, if it has one that Cistern can follow.
template <typename Space>
auto stream_of(const Space &space, int /*preferred*/)
    -> decltype(space.cuda_stream(), std::optional<void *>{}) {
    return space.cuda_stream();
}
template <typename Space>
auto stream_of(const Space &space, int /*preferred*/)
    -> decltype(space.hip_stream(), std::optional<void *>{}) {
    return space.hip_stream();
}
template <typename Space>
std::optional<void *> stream_of(const Space & /*space*/, long /*otherwise*/) {
    return std::nullopt;
}

// Kokkos counts a view's copies in such a record. It has no public way to give a view one.
template <typename Space>
class KokkosRecord final : public Kokkos::Impl::SharedAllocationRecord<void, void> {
    using Base = Kokkos::Impl::SharedAllocationRecord<void, void>;
    using Header = Kokkos::Impl::SharedAllocationHeader;

public:
    // Kokkos finds the data behind a header, which only its own records fill in or read.
    KokkosRecord(ArrayReference array, const cistern_array_info &info, const std::string &label,
                 std::optional<Space> space)
        : Base{
#ifdef KOKKOS_ENABLE_DEBUG
              &root(),
#endif
              static_cast<Header *>(info.device) - 1, sizeof(Header) + info.bytes, destroy, label},
          space_{std::move(space)}, array_{std::move(array)}, label_{label} {
    }

    [[nodiscard]] std::string get_label() const override {
        return label_;
    }

private:
    KokkosRecord() = default;

    static KokkosRecord &root() {
        static auto *first = new KokkosRecord;
        return *first;
    }

    static void destroy(Base *base) {
        const std::unique_ptr<KokkosRecord> record{static_cast<KokkosRecord *>(base)};
        if (!Kokkos::is_initialized()) return;
        if (!record->space_) {
            Kokkos::fence("cistern: before a view's memory is freed");
        } else if (!stream_of(*record->space_, 0)) {
            record->space_->fence("cistern: before a view's memory is freed");
        }
    }

    std::optional<Space> space_;  // it keeps the stream
    ArrayReference array_;
    std::string label_;
};

template <typename KokkosView, typename Space, typename... Extents>
KokkosView unset_view(const Pool &pool, const std::optional<Space> &space, const std::string &label,
                      const Extents &...extents) {
    using Value = typename KokkosView::non_const_value_type;
    using Memory = typename KokkosView::memory_space;
    static_assert(std::is_trivially_destructible_v<Value>, "no destructor runs in a pool");
    static_assert(!KokkosView::memory_traits::is_unmanaged, "an unmanaged view owns nothing");
    const cistern_memory_kind kind = pool.info().kind;
    if (Kokkos::SpaceAccessibility<Kokkos::HostSpace, Memory>::accessible &&
        kind == CISTERN_MEMORY_DEVICE)
        throw InvalidArgument{"the view is for the host, and the pool has device memory"};
    if (!std::is_same_v<Memory, Kokkos::HostSpace> && kind == CISTERN_MEMORY_HOST)
        throw InvalidArgument{"the view is for a GPU, and the pool has plain host memory"};

    const size_t span = KokkosView(static_cast<Value *>(nullptr), extents...).span();
    const cistern_shape shape{sizeof shape,
                              sizeof(Value),
                              std::max<size_t>(alignof(Value), Kokkos::Impl::MEMORY_ALIGNMENT),
                              element_of<Value>,
                              0,
                              1,
                              {static_cast<int64_t>(span)},
                              {}};
    const std::optional<void *> stream = space ? stream_of(*space, 0) : std::nullopt;
    cistern_array *made = nullptr;
    throw_on_error(stream ? cistern_array_create_async(pool.get(), &shape, *stream, &made)
                          : cistern_array_create(pool.get(), &shape, &made));
    ArrayReference array;
    array.take_over(made);
    const cistern_array_info info = array.info();

    KokkosView view(static_cast<Value *>(info.device), extents...);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the view itself is not const
    const_cast<Kokkos::Impl::SharedAllocationTracker &>(view.impl_track())
        .assign_allocated_record_to_uninitialized(
            new KokkosRecord<Space>{std::move(array), info, label, space});
    return view;
}

}  // namespace detail

// Extents are as for the view's own constructor: numbers, or a layout. The elements are not set. As
// with Kokkos's own views, the last copy waits for all work before it frees them.
template <typename KokkosView, typename... Extents>
KokkosView make_view_for_overwrite(const Pool &pool, const std::string &label,
                                   const Extents &...extents) {
    return detail::unset_view<KokkosView, typename KokkosView::execution_space>(pool, {}, label,
                                                                                extents...);
}

// For one execution space instance alone. On CUDA and HIP it is allocated and freed in the order of
// that one's stream, with no wait.
template <typename KokkosView, typename Space, typename... Extents,
          typename = std::enable_if_t<Kokkos::is_execution_space<Space>::value>>
KokkosView make_view_for_overwrite(const Pool &pool, const Space &space, const std::string &label,
                                   const Extents &...extents) {
    return detail::unset_view<KokkosView, Space>(pool, space, label, extents...);
}

// The same two, with the elements value-initialized as Kokkos's are.
template <typename KokkosView, typename... Extents>
KokkosView make_view(const Pool &pool, const std::string &label, const Extents &...extents) {
    auto view = make_view_for_overwrite<KokkosView>(pool, label, extents...);
    Kokkos::deep_copy(view, typename KokkosView::value_type{});
    return view;
}

template <typename KokkosView, typename Space, typename... Extents,
          typename = std::enable_if_t<Kokkos::is_execution_space<Space>::value>>
KokkosView make_view(const Pool &pool, const Space &space, const std::string &label,
                     const Extents &...extents) {
    auto view = make_view_for_overwrite<KokkosView>(pool, space, label, extents...);
    Kokkos::deep_copy(space, view, typename KokkosView::value_type{});
    return view;
}

}  // namespace cistern

#endif
