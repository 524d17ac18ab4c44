// What a kernel sees of an array. It needs nothing else of Cistern.
#ifndef CISTERN_CXX_VIEW_HPP
#define CISTERN_CXX_VIEW_HPP

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define CISTERN_HOST_DEVICE __host__ __device__
#else
#define CISTERN_HOST_DEVICE
#endif

namespace cistern {

enum class Layout { row_major, column_major };

// A pointer and its extents, to pass by value. Indices start at 0, and are not checked.
template <typename T, size_t Rank, Layout Order = Layout::row_major>
class View {
    static_assert(Rank >= 1, "a view has at least one dimension");

    template <typename... Numbers>
    using OneForEach =
        std::enable_if_t<sizeof...(Numbers) == Rank && (std::is_integral_v<Numbers> && ...), int>;

public:
    View() = default;

    template <typename... Extents, OneForEach<Extents...> = 0>
    CISTERN_HOST_DEVICE constexpr View(T *data, Extents... extents)
        : data_{data}, extents_{static_cast<int64_t>(extents)...} {}

    // To a view of const elements.
    template <typename Other, std::enable_if_t<std::is_same_v<const Other, T>, int> = 0>
    CISTERN_HOST_DEVICE constexpr View(const View<Other, Rank, Order> &other)
        : data_{other.data()} {
        for (size_t at = 0; at < Rank; ++at) extents_[at] = other.extent(at);
    }

    template <typename... Indices, OneForEach<Indices...> = 0>
    CISTERN_HOST_DEVICE constexpr T &operator()(Indices... indices) const {
        return element(std::make_index_sequence<Rank>{}, indices...);
    }

    [[nodiscard]] CISTERN_HOST_DEVICE constexpr T *data() const { return data_; }
    [[nodiscard]] CISTERN_HOST_DEVICE constexpr int64_t extent(size_t dimension) const {
        return extents_[dimension];
    }
    [[nodiscard]] CISTERN_HOST_DEVICE constexpr size_t size() const {
        size_t count = 1;
        for (size_t at = 0; at < Rank; ++at) count *= static_cast<size_t>(extents_[at]);
        return count;
    }

    // To any library's mdspan that has dynamic extents, and layout_right for a row-major view or
    // layout_left for a column-major one.
    template <typename Span, typename = typename Span::mapping_type,
              typename = typename Span::accessor_type>
    CISTERN_HOST_DEVICE constexpr operator Span() const {
        return to_span<Span>(std::make_index_sequence<Rank>{});
    }

private:
    // From the slowest dimension to the fastest.
    template <size_t Step>
    static constexpr size_t dimension_at = Order == Layout::row_major ? Step : Rank - 1 - Step;

    template <size_t... Step, typename... Indices>
    CISTERN_HOST_DEVICE constexpr T &element(std::index_sequence<Step...> /*steps*/,
                                             Indices... indices) const {
        const int64_t place[]{static_cast<int64_t>(indices)...};
        int64_t offset = 0;
        ((offset = offset * extents_[dimension_at<Step>] + place[dimension_at<Step>]), ...);
        return data_[offset];
    }

    template <typename Span, size_t... Dimension>
    CISTERN_HOST_DEVICE constexpr Span to_span(std::index_sequence<Dimension...> /*all*/) const {
        using Extents = typename Span::extents_type;
        using Index = typename Extents::index_type;
        static_assert(Extents::rank() == Rank && Extents::rank_dynamic() == Rank,
                      "the mdspan needs the view's rank, and dynamic extents");
        constexpr typename Span::mapping_type sample{Extents{static_cast<Index>(Dimension + 2)...}};
        static_assert(sample.stride(dimension_at<Rank - 1>) == 1, "the layouts differ");
        return Span{data_, Extents{static_cast<Index>(extents_[Dimension])...}};
    }

    T *data_ = nullptr;
    int64_t extents_[Rank]{};
};

template <typename T, typename... Extents>
View(T *, Extents...) -> View<T, sizeof...(Extents)>;

}  // namespace cistern

#endif
