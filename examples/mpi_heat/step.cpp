#include "step.hpp"

namespace {

struct Pack {
    CISTERN_HOST_DEVICE void operator()(int64_t halo, int64_t cell) const {
        if (halo == first_line || halo == last_line) {
            halos(halo, cell) = now(halo == first_line ? 0 : now.extent(0) - 1, cell);
        } else {
            // The plate's edges, of which one is hot. A neighbour's line replaces them.
            halos(halo, cell) = halo == line_before ? 100 : 0;
        }
    }

    Lines::ViewType halos, now;
};

struct Advance {
    CISTERN_HOST_DEVICE void operator()(int64_t line, int64_t cell) const {
        const double before = line == 0 ? halos(int{line_before}, cell) : now(line - 1, cell);
        const double after =
            line + 1 == now.extent(0) ? halos(int{line_after}, cell) : now(line + 1, cell);
        const double left = cell == 0 ? 0 : now(line, cell - 1);
        const double right = cell + 1 == now.extent(1) ? 0 : now(line, cell + 1);
        next(line, cell) =
            now(line, cell) + 0.2 * (before + after + left + right - 4 * now(line, cell));
    }

    Lines::ViewType next, now, halos;
};

#ifdef __CUDACC__
constexpr bool has_cuda = true;

template <typename Work>
__global__ void on_gpu(Work work, int64_t cells) {
    const int64_t cell = blockIdx.y * blockDim.x + threadIdx.x;
    if (cell < cells) work(blockIdx.x, cell);
}
#else
constexpr bool has_cuda = false;
#endif

template <typename Work>
void for_each_cell([[maybe_unused]] cistern::Side side, Lines::ViewType lines, const Work &work,
                   [[maybe_unused]] void *stream) {
#ifdef __CUDACC__
    if (side == cistern::Side::device) {
        const dim3 blocks(lines.extent(0), (lines.extent(1) + 255) / 256);
        on_gpu<<<blocks, 256, 0, static_cast<cudaStream_t>(stream)>>>(work, lines.extent(1));
        if (const cudaError_t error = cudaGetLastError())
            throw std::runtime_error{cudaGetErrorString(error)};
        return;
    }
#endif
    for (int64_t line = 0; line < lines.extent(0); ++line) {
        for (int64_t cell = 0; cell < lines.extent(1); ++cell) work(line, cell);
    }
}

}  // namespace

cistern::Side side_of_kernels(const cistern::Pool &pool) {
    const bool is_cuda = std::string{pool.info().name}.rfind("cuda", 0) == 0;
    return is_cuda && has_cuda ? cistern::Side::device : cistern::Side::host;
}

void pack(cistern::Side side, Lines::ViewType halos, Lines::ViewType now, void *stream) {
    for_each_cell(side, halos, Pack{halos, now}, stream);
}

void advance(cistern::Side side, Lines::ViewType next, Lines::ViewType now, Lines::ViewType halos,
             void *stream) {
    for_each_cell(side, next, Advance{next, now, halos}, stream);
}
