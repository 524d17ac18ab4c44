// Containers and arrays in a pool's memory.
#include <cistern/cistern.hpp>
#include <iostream>
#include <vector>

int main() try {
    const cistern::Pool host{"os"};
    std::vector<float, cistern::Allocator<float>> values(6, host);

    const cistern::Pool pool{"auto"};
    const auto grid = cistern::Array<float, 2>::mirrored(pool, {2, 3});
    grid.fill(1);
    grid.sync(cistern::Side::host);
    grid.host_view()(1, 2) = 5;
    grid.modify(cistern::Side::host);
    grid.sync(cistern::Side::device);  // grid.view() is now ready for a kernel

    deep_copy(cistern::View{values.data(), 2, 3}, grid);
    std::cout << values.front() << " to " << values.back() << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
