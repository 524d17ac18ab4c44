// A stencil through views and through raw pointers, on device memory and on prefetched managed
// memory.
#include <algorithm>
#include <cistern/cistern.hpp>
#include <cstdio>
#include <vector>

namespace {

using Grid = cistern::Array<double, 3>;

#define STENCIL(at)                                                                            \
    (at(i - 1, j, k) + at(i + 1, j, k) + at(i, j - 1, k) + at(i, j + 1, k) + at(i, j, k - 1) + \
     at(i, j, k + 1)) /                                                                        \
        6

}  // namespace

extern "C" __global__ void through_pointers(double *out, const double *in, int64_t rows,
                                            int64_t columns) {
    const int64_t i = 1 + blockIdx.z;
    const int64_t j = 1 + blockIdx.y;
    const int64_t k = 1 + blockIdx.x * blockDim.x + threadIdx.x;
    const auto at = [&](int64_t a, int64_t b, int64_t c) {
        return in[(a * rows + b) * columns + c];
    };
    if (k < columns - 1) out[(i * rows + j) * columns + k] = STENCIL(at);
}

extern "C" __global__ void through_views(cistern::View<double, 3> out,
                                         cistern::View<const double, 3> in) {
    const int64_t i = 1 + blockIdx.z;
    const int64_t j = 1 + blockIdx.y;
    const int64_t k = 1 + blockIdx.x * blockDim.x + threadIdx.x;
    if (k < in.extent(2) - 1) out(i, j, k) = STENCIL(in);
}

namespace {

constexpr int64_t side = 514;

void check(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error{cudaGetErrorString(error)};
}

struct Case {
    const char *name;
    bool uses_views;
    Grid out;
    Grid in;
    std::vector<float> times{};

    void run() {
        const dim3 blocks(2, side - 2, side - 2);
        cudaEvent_t events[2];
        for (cudaEvent_t &event : events) check(cudaEventCreate(&event));
        check(cudaEventRecord(events[0]));
        for (int launch = 0; launch < 5; ++launch) {
            if (uses_views) through_views<<<blocks, 256>>>(out.view(), in.view());
            if (!uses_views) through_pointers<<<blocks, 256>>>(out.data(), in.data(), side, side);
        }
        check(cudaEventRecord(events[1]));
        check(cudaDeviceSynchronize());
        check(cudaEventElapsedTime(&times.emplace_back(), events[0], events[1]));
        for (cudaEvent_t event : events) check(cudaEventDestroy(event));
    }

    double median_ms() {
        std::sort(times.begin(), times.end());
        return times[times.size() / 2] / 5;
    }
};

// The host writes it first, so that managed pages start there.
Grid filled(const cistern::Pool &pool) {
    const Grid grid{pool, side, side, side};
    grid.has_host_view() ? void(std::fill_n(grid.data(), grid.size(), 1.0)) : grid.fill(1);
    grid.prefetch();
    return grid;
}

}  // namespace

int main() try {
    const cistern::Pool device{"cuda:0"};
    const cistern::Pool managed{"cuda:0,memory=managed"};
    const Grid out = filled(device);
    const Grid in = filled(device);
    Case cases[]{{"Raw pointers, device memory", false, out, in},
                 {"Views, device memory", true, out, in},
                 {"Views, prefetched managed memory", true, filled(managed), filled(managed)}};
    for (int round = 0; round < 41; ++round) {
        for (Case &one : cases) one.run();
    }
    std::printf("%s\n\n| Kernel | ms | Ratio |\n|---|--:|--:|\n", device.info().device_name);
    for (Case &one : cases)
        std::printf("| %s | %.4f | %.3f |\n", one.name, one.median_ms(),
                    one.median_ms() / cases[0].median_ms());
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
