// The C++ interface beside the standard library. See __main__.py for what it prints.
#include <algorithm>
#include <chrono>
#include <cistern/cistern.hpp>
#include <cstdio>
#include <memory>
#include <numeric>
#include <vector>

namespace {

using Array = cistern::Array<double, 1>;

void keep(const void *data) {
    asm volatile("" : : "r"(data) : "memory");
}

template <typename Work>
double least_nanoseconds(Work work) {
    using Clock = std::chrono::steady_clock;
    constexpr int calls = 200;
    double least = 1e18;
    for (const auto end = Clock::now() + std::chrono::milliseconds{50}; Clock::now() < end;) {
        const auto start = Clock::now();
        for (int call = 0; call < calls; ++call) work();
        least = std::min(
            least, std::chrono::duration<double, std::nano>(Clock::now() - start).count() / calls);
    }
    return least;
}

template <typename Ours, typename Native>
void compare(const char *title, Ours ours, Native native) {
    std::printf("%s|%f|%f\n", title, least_nanoseconds(ours), least_nanoseconds(native));
}

void run(const std::string &spec, size_t count) {
    const cistern::Pool pool{spec};
    const auto make_native = [count] {
        keep(std::make_shared_for_overwrite<double[]>(count).get());
    };
    const auto make_array = [&] { keep(Array{pool, count}.data()); };
    compare("Make and drop an `Array`", make_array, make_native);
    compare("The same, beside its block", make_array,
            [&] { cistern_free(pool.allocate(count * sizeof(double))); });
    const bool is_device = pool.info().kind == CISTERN_MEMORY_DEVICE;
    const std::optional<cistern::Pool> hosts{is_device ? spec + ",memory=pinned" : spec};
    compare(
        "Mirrored, beside one that names a host pool",
        [&] { keep(Array::mirrored(pool, {static_cast<int64_t>(count)}).data()); },
        [&] { keep(Array::mirrored(pool, {static_cast<int64_t>(count)}, hosts).data()); });
    if (is_device) return;
    compare(
        "Make and drop a `Buffer`",
        [&] {
            keep(cistern::Buffer<double>{pool, count}.data());
        },
        [count] { keep(std::make_unique_for_overwrite<double[]>(count).get()); });
    const auto grow = [count](auto vector) {
        for (size_t at = 0; at < count; ++at) vector.push_back(1);
        keep(vector.data());
    };
    compare(
        "Grow a vector", [&] { grow(std::vector<double, cistern::Allocator<double>>{pool}); },
        [&] { grow(std::vector<double>{}); });

    const Array one{pool, count};
    const Array other{pool, count};
    std::vector<double> native(count);
    std::vector<double> native_other(count);
    compare(
        "Fill", [&] { one.fill(1.5); },
        [&] {
            std::ranges::fill(native, 1.5);
            keep(native.data());
        });
    compare(
        "Copy", [&] { deep_copy(other, one); },
        [&] {
            native_other = native;
            keep(native_other.data());
        });
}

}  // namespace

int main(int argc, char **argv) {
    try {
        if (argc != 3) throw std::invalid_argument{"give a spec and a number of elements"};
        run(argv[1], std::stoul(argv[2]));
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        return 1;
    }
}
