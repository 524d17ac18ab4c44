// Moving data. A handle travels where MPI would have sent the data itself.
#include <algorithm>
#include <array>

#include "runtime.hpp"

namespace example {
namespace {

enum Tag { data_tag, source_tag, target_tag, done_tag };

cistern_ipc_handle handle_of(const float *values) {
    cistern_ipc_handle handle;
    check(cistern_ipc_export(values, &handle));
    return handle;
}

}  // namespace

// After the first time, this and the close are look-ups in Cistern's cache.
Import Runtime::open(const cistern_ipc_handle &handle) {
    void *values = nullptr;
    check(cistern_ipc_open(pool_, &handle, &values));
    ++mapped_count_;
    return Import{static_cast<float *>(values)};
}

Block Runtime::stage(const float *values, size_t count) {
    Block staged = allocate_in(staging_, count);
    check(cistern_copy(staged.get(), values, count * sizeof(float)));
    ++staged_count_;
    return staged;
}

// Processes that share a GPU take turns on it, which is slow. So of two ranks the lower makes the
// copy, whichever way it goes, and the other only offers its buffer.
void Runtime::exchange(const float *outgoing, int to, float *incoming, int from, size_t count) {
    const size_t bytes = count * sizeof(float);
    std::vector<MPI_Request> requests;
    std::array<cistern_ipc_handle, 2> offers{};
    const auto offer = [&](const float *buffer, int other, Tag tag, cistern_ipc_handle &handle) {
        handle = handle_of(buffer);
        MPI_Isend(&handle, sizeof handle, MPI_BYTE, other, tag, MPI_COMM_WORLD,
                  &requests.emplace_back());
        MPI_Irecv(nullptr, 0, MPI_BYTE, other, done_tag, MPI_COMM_WORLD, &requests.emplace_back());
    };
    const auto take_offer = [&](int other, Tag tag) {
        cistern_ipc_handle handle;
        MPI_Recv(&handle, sizeof handle, MPI_BYTE, other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        const Import theirs = open(handle);
        check(tag == source_tag ? cistern_copy(incoming, theirs.get(), bytes)
                                : cistern_copy(theirs.get(), outgoing, bytes));
        MPI_Isend(nullptr, 0, MPI_BYTE, other, done_tag, MPI_COMM_WORLD, &requests.emplace_back());
    };

    // All that another rank may be waiting for goes out first.
    Block staged;
    if (is_on_node(to) && to <= rank_) offer(outgoing, to, source_tag, offers[0]);
    if (is_on_node(from) && from < rank_) offer(incoming, from, target_tag, offers[1]);
    if (!is_on_node(to) && to != MPI_PROC_NULL) {
        staged = stage(outgoing, count);
        MPI_Isend(staged.get(), static_cast<int>(count), MPI_FLOAT, to, data_tag, MPI_COMM_WORLD,
                  &requests.emplace_back());
    }

    if (is_on_node(to) && to > rank_) take_offer(to, target_tag);
    if (is_on_node(from) && from >= rank_) take_offer(from, source_tag);
    if (!is_on_node(from) && from != MPI_PROC_NULL) {
        const Block landing = allocate_in(staging_, count);
        MPI_Recv(landing.get(), static_cast<int>(count), MPI_FLOAT, from, data_tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        check(cistern_copy(incoming, landing.get(), bytes));
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

// For the same reason the node's leader does all the work: it reads its ranks' inputs where they
// are, and writes their outputs.
void Runtime::all_reduce(const float *input, float *output, size_t count) {
    struct Buffers {
        cistern_ipc_handle input;
        cistern_ipc_handle output;
    };
    const bool is_leader = leaders_ != MPI_COMM_NULL;
    int node_size = 0;
    MPI_Comm_size(node_, &node_size);
    const Buffers own = is_leader ? Buffers{} : Buffers{handle_of(input), handle_of(output)};
    std::vector<Buffers> all(static_cast<size_t>(node_size));
    MPI_Gather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, 0, node_);

    if (is_leader) {
        std::vector<Import> imports;
        std::vector<const float *> terms{input};
        for (size_t other = 1; other < all.size(); ++other)
            terms.push_back(imports.emplace_back(open(all[other].input)).get());
        if (node_size > 1) sum(output, terms, count);
        if (node_size < size() || node_size == 1) {
            const Block staged = stage(node_size > 1 ? output : input, count);
            MPI_Allreduce(MPI_IN_PLACE, staged.get(), static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                          leaders_);
            check(cistern_copy(output, staged.get(), count * sizeof(float)));
        }
        for (size_t other = 1; other < all.size(); ++other)
            check(cistern_copy(open(all[other].output).get(), output, count * sizeof(float)));
    }
    MPI_Barrier(node_);
}

// There are at least two terms.
void Runtime::sum(float *total, const std::vector<const float *> &terms, size_t count) const {
    const float *so_far = terms.front();
    for (size_t index = 1; index < terms.size(); ++index, so_far = total) {
        if (!driver_) {
            std::transform(so_far, so_far + count, terms[index], total, std::plus{});
        } else if (driver_->has_kernels()) {
            driver_->add(total, so_far, terms[index], count, stream_);
        } else {
            std::vector<float> values = download(so_far, count);
            const std::vector<float> more = download(terms[index], count);
            std::transform(values.begin(), values.end(), more.begin(), values.begin(), std::plus{});
            check(cistern_copy(total, values.data(), count * sizeof(float)));
        }
    }
    check(cistern_stream_synchronize(pool_, stream_));
}

}  // namespace example
