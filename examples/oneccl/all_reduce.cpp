// oneCCL's all-reduce on Cistern's host buffers. They are ordinary memory, so nothing adapts them.
// The ranks are forked here, and meet through oneCCL's own key-value store.
#include <cistern/cistern.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <oneapi/ccl.hpp>
#include <stdexcept>

namespace {

constexpr int rank_count = 2;

void check(cistern_status status) {
    if (status != CISTERN_OK) throw std::runtime_error(cistern_last_error());
}

struct Free {
    void operator()(float *block) const { cistern_free(block); }
};

std::unique_ptr<float, Free> allocate(cistern_pool *pool, size_t count) {
    void *block = nullptr;
    check(cistern_alloc(pool, count * sizeof(float), 64, &block));
    return std::unique_ptr<float, Free>{static_cast<float *>(block)};
}

// Rank 0 writes the store's address to the pipe, and rank 1 reads it.
ccl::communicator connect(int rank, int pipe_end) {
    ccl::init();
    const auto store = rank == 0 ? ccl::create_main_kvs() : nullptr;
    ccl::kvs::address_type address = rank == 0 ? store->get_address() : ccl::kvs::address_type{};
    const ssize_t passed = rank == 0 ? write(pipe_end, address.data(), address.size())
                                     : read(pipe_end, address.data(), address.size());
    if (passed != static_cast<ssize_t>(address.size()))
        throw std::runtime_error("the other rank has failed");
    return ccl::create_communicator(rank_count, rank, rank == 0 ? store : ccl::create_kvs(address));
}

void run(int rank, int pipe_end) {
    const ccl::communicator ranks = connect(rank, pipe_end);
    cistern_pool *pool = nullptr;
    check(cistern_pool_open("os", &pool));
    for (const size_t count : {1U, 1000U, 1U << 20}) {
        const auto input = allocate(pool, count);
        const auto output = allocate(pool, count);
        std::fill_n(input.get(), count, static_cast<float>(rank + 1));
        ccl::allreduce(input.get(), output.get(), count, ccl::reduction::sum, ranks).wait();
        if (static_cast<size_t>(std::count(output.get(), output.get() + count, 3.0F)) != count)
            throw std::runtime_error("the sum is wrong");
    }
    ccl::barrier(ranks).wait();
    check(cistern_pool_close(pool));
}

}  // namespace

int main() {
    try {
        std::array<int, 2> ends{};
        const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
        if (child < 0) throw std::runtime_error("cannot start the second rank");
        close(ends[child == 0 ? 1 : 0]);
        run(child == 0 ? 1 : 0, ends[child == 0 ? 0 : 1]);
        if (child == 0) return 0;
        int status = 0;
        if (waitpid(child, &status, 0) != child || status != 0)
            throw std::runtime_error("rank 1 has failed");
        std::puts("oneCCL summed Cistern's buffers on 2 ranks");
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
