// Setting the runtime up, and taking it down.
#include "runtime.hpp"

#include <cistern/cuda.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>

namespace example {

void check(cistern_status status) {
    if (status != CISTERN_OK) throw std::runtime_error(cistern_last_error());
}

Runtime::Runtime(const std::string &memory, int ranks_per_node) {
    join_node(ranks_per_node);
    open_pools(memory);
}

Runtime::~Runtime() {
    // The other ranks are not coming, and run() is about to abort them.
    if (std::uncaught_exceptions() != 0) return;
    // No rank gives its memory back while another has it open.
    MPI_Barrier(node_);
    cistern_stream_destroy(pool_, stream_);
    cistern_pool_close(pool_);
    cistern_pool_close(staging_);
    MPI_Comm_free(&node_);
    if (leaders_ != MPI_COMM_NULL) MPI_Comm_free(&leaders_);
}

void Runtime::join_node(int ranks_per_node) {
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank_on_host_);
    MPI_Comm_split(host, ranks_per_node > 0 ? rank_on_host_ / ranks_per_node : 0, rank_, &node_);
    MPI_Comm_free(&host);

    int leader = rank_;
    MPI_Bcast(&leader, 1, MPI_INT, 0, node_);
    node_of_.resize(static_cast<size_t>(size));
    MPI_Allgather(&leader, 1, MPI_INT, node_of_.data(), 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, leader == rank_ ? 0 : MPI_UNDEFINED, rank_, &leaders_);
}

// backing=stable keeps the other ranks' mappings good from one block to the next.
void Runtime::open_pools(const std::string &memory) {
    cistern_provider_setup setup{};
    setup.struct_size = sizeof setup;
    const auto open_pool = [&](const char *spec, const char *options, cistern_pool **pool) {
        cistern_provider *provider = nullptr;
        check(cistern_provider_create(spec, &setup, &provider));
        const cistern_status status = cistern_pool_create(provider, options, pool);
        cistern_provider_release(provider);
        check(status);
    };
    const bool is_on_gpu = memory == "cuda";
    if (is_on_gpu) {
        setup.context = driver_.emplace(rank_on_host_).context();
        check(cistern_plugin_register(cistern_plugin_cuda()));
    }
    open_pool(is_on_gpu ? "cuda,load_driver=off,shareable" : "os,shareable", "backing=stable",
              &pool_);
    open_pool(is_on_gpu ? "cuda,load_driver=off,memory=pinned" : "os", nullptr, &staging_);
    check(cistern_stream_create(pool_, &stream_));
}

Block Runtime::allocate_in(cistern_pool *pool, size_t count) {
    void *block = nullptr;
    check(cistern_alloc(pool, count * sizeof(float), 0, &block));
    return Block{static_cast<float *>(block)};
}

Block Runtime::upload(const std::vector<float> &values) const {
    Block block = allocate(values.size());
    check(cistern_copy(block.get(), values.data(), values.size() * sizeof(float)));
    return block;
}

std::vector<float> Runtime::download(const float *values, size_t count) {
    std::vector<float> copy(count);
    check(cistern_copy(copy.data(), values, count * sizeof(float)));
    return copy;
}

std::string Runtime::describe_traffic() const {
    std::array counts{mapped_count_, staged_count_};
    MPI_Allreduce(MPI_IN_PLACE, counts.data(), 2, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    return std::to_string(counts[0]) + " buffers mapped, " + std::to_string(counts[1]) + " staged";
}

int run(int argc, char **argv, const std::function<void(const std::string &, int)> &body) {
    const std::string memory = argc > 1 ? argv[1] : "";
    const std::string ranks_per_node = argc > 2 ? argv[2] : "0";
    if (argc > 3 || (memory != "os" && memory != "cuda") || ranks_per_node.empty() ||
        ranks_per_node.size() > 6 ||
        ranks_per_node.find_first_not_of("0123456789") != std::string::npos) {
        std::fprintf(stderr, "Usage: mpirun -n RANKS %s os|cuda [RANKS_PER_NODE]\n", argv[0]);
        return 2;
    }
    MPI_Init(&argc, &argv);
    try {
        body(memory, std::stoi(ranks_per_node));
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_Finalize();
}

void expect_same(const std::vector<float> &found, const std::vector<float> &expected,
                 const std::string &what) {
    if (found == expected) return;
    const auto place =
        std::mismatch(found.begin(), found.end(), expected.begin(), expected.end()).first;
    throw std::runtime_error(what + " is wrong at " + std::to_string(place - found.begin()));
}

}  // namespace example
