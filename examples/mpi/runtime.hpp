// A small communication runtime on MPI, for host or device memory that MPI itself cannot reach.
// Ranks of one node map each other's blocks. Between nodes, data is staged through a pinned pool.
#pragma once

#include <cistern/cistern.h>
#include <mpi.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver.hpp"

namespace example {

void check(cistern_status status);

struct Free {
    void operator()(float *block) const { cistern_free(block); }
};
using Block = std::unique_ptr<float, Free>;

struct Close {
    void operator()(float *import) const { cistern_ipc_close(import); }
};
using Import = std::unique_ptr<float, Close>;

class Runtime {
public:
    // memory is "os" or "cuda". With ranks_per_node above 0, each so many count as a node.
    Runtime(const std::string &memory, int ranks_per_node);
    ~Runtime();
    Runtime(const Runtime &) = delete;
    Runtime &operator=(const Runtime &) = delete;

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return static_cast<int>(node_of_.size()); }

    [[nodiscard]] Block allocate(size_t count) const { return allocate_in(pool_, count); }
    [[nodiscard]] Block upload(const std::vector<float> &values) const;
    [[nodiscard]] static std::vector<float> download(const float *values, size_t count);

    // collectives.cpp. They take any addresses in the runtime's blocks, and are done on return.

    // As MPI_Sendrecv. Either rank may be MPI_PROC_NULL.
    void exchange(const float *outgoing, int to, float *incoming, int from, size_t count);
    // As MPI_Allreduce with MPI_SUM, into another block.
    void all_reduce(const float *input, float *output, size_t count);

    // Summed over all ranks, each of which must call it.
    [[nodiscard]] std::string describe_traffic() const;

private:
    [[nodiscard]] static Block allocate_in(cistern_pool *pool, size_t count);
    [[nodiscard]] bool is_on_node(int other) const {
        return other != MPI_PROC_NULL &&
               node_of_[static_cast<size_t>(other)] == node_of_[static_cast<size_t>(rank_)];
    }
    void join_node(int ranks_per_node);
    void open_pools(const std::string &memory);

    [[nodiscard]] Import open(const cistern_ipc_handle &handle);
    [[nodiscard]] Block stage(const float *values, size_t count);
    void sum(float *total, const std::vector<const float *> &terms, size_t count) const;

    int rank_ = 0;
    std::vector<int> node_of_;  // by rank: the node's first rank, which leads it
    MPI_Comm node_ = MPI_COMM_NULL;
    MPI_Comm leaders_ = MPI_COMM_NULL;
    int rank_on_host_ = 0;
    std::optional<Driver> driver_;
    cistern_pool *pool_ = nullptr;
    cistern_pool *staging_ = nullptr;
    void *stream_ = nullptr;
    unsigned long mapped_count_ = 0;
    unsigned long staged_count_ = 0;
};

// The main function of a program that takes "os|cuda [RANKS_PER_NODE]".
int run(int argc, char **argv,
        const std::function<void(const std::string &memory, int ranks_per_node)> &body);

// Throws unless they are the same.
void expect_same(const std::vector<float> &found, const std::vector<float> &expected,
                 const std::string &what);

}  // namespace example
