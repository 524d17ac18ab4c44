// One rank's lines of the plate, and their steps.
#pragma once

#include <mpi.h>

#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <vector>

#include "step.hpp"

inline void swap_with_neighbours(Lines::ViewType halos, int rank, int ranks) {
    const int count = static_cast<int>(halos.extent(1));
    const int before = rank == 0 ? MPI_PROC_NULL : rank - 1;
    const int after = rank + 1 == ranks ? MPI_PROC_NULL : rank + 1;
    const auto shift = [&](int sent, int to, int received, int from) {
        MPI_Sendrecv(&halos(sent, 0), count, MPI_DOUBLE, to, 0, &halos(received, 0), count,
                     MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    };
    shift(first_line, before, line_after, after);
    shift(last_line, after, line_before, before);
}

class Solver {
public:
    using Side = cistern::Side;

    Solver(const std::string &spec, int64_t cells) : pool_{spec}, stream_{pool_} {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
        if (cells < ranks_) throw std::invalid_argument{"there are fewer lines than ranks"};
        plate_ = lines(cells * (rank_ + 1) / ranks_ - cells * rank_ / ranks_, cells);
        plate_.fill(0);
    }

    [[nodiscard]] int64_t steps_done() const { return steps_done_; }

    // Both arrays are temporaries. The pool frees them behind the stream's work, with no wait.
    void step() {
        const Lines halos = Lines::mirrored(pool_, {halo_count, plate_.extent(1)}, {}, stream_);
        pack(kernels_, on(kernels_, halos), on(kernels_, plate_), stream_.get());
        halos.modify(kernels_);
        exchange(halos);
        const Lines next = lines(plate_.extent(0), plate_.extent(1));
        advance(kernels_, on(kernels_, next), on(kernels_, plate_), on(kernels_, halos),
                stream_.get());
        next.modify(kernels_);
        plate_ = next;
        ++steps_done_;
    }

    void save(const std::string &checkpoint) const {
        const auto count = labelled_count();
        count.fill(steps_done_);
        plate_.set_label("plate");
        pool_.save(path_in(checkpoint));
    }

    void restore(const std::string &checkpoint) {
        if (std::filesystem::exists(path_in(checkpoint))) {
            const auto count = labelled_count();
            plate_.set_label("plate");
            pool_.restore(path_in(checkpoint));
            deep_copy(cistern::View{&steps_done_, 1}, count);
        }
        int64_t furthest = 0;
        MPI_Allreduce(&steps_done_, &furthest, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
        if (furthest != steps_done_)
            throw std::runtime_error{"the ranks' files are of different steps"};
    }

    // Summed line by line, so that it does not depend on the number of ranks.
    [[nodiscard]] double mean() const {
        const int64_t cells = plate_.extent(1);
        std::vector<double> own(plate_.size());
        deep_copy(cistern::View{own.data(), plate_.extent(0), cells}, plate_);
        std::vector<double> sums(static_cast<size_t>(cells));
        auto sum = sums.begin() + cells * rank_ / ranks_;
        for (auto line = own.begin(); line != own.end(); line += cells)
            *sum++ = std::accumulate(line, line + cells, 0.0);
        MPI_Allreduce(MPI_IN_PLACE, sums.data(), static_cast<int>(cells), MPI_DOUBLE, MPI_SUM,
                      MPI_COMM_WORLD);
        return std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(cells * cells);
    }

private:
    // A GPU that this build has no kernel for needs a side for the host.
    [[nodiscard]] Lines lines(int64_t count, int64_t cells) const {
        return kernels_ == Side::device ? Lines{pool_, {count, cells}, stream_}
                                        : Lines::mirrored(pool_, {count, cells}, {}, stream_);
    }

    static Lines::ViewType on(Side side, const Lines &array) {
        array.sync(side);
        return side == Side::host ? array.host_view() : array.view();
    }

    void exchange(const Lines &halos) const {
        const Lines::ViewType view = on(messages_, halos);
        stream_.synchronize();
        swap_with_neighbours(view, rank_, ranks_);
        halos.modify(messages_);
    }

    [[nodiscard]] cistern::Array<int64_t, 1> labelled_count() const {
        cistern::Array<int64_t, 1> count{pool_, 1};
        count.set_label("steps");
        return count;
    }

    [[nodiscard]] std::string path_in(const std::string &checkpoint) const {
        return checkpoint + "." + std::to_string(rank_);
    }

    cistern::Pool pool_;
    cistern::Stream stream_;
    Side kernels_ = side_of_kernels(pool_);
    Side messages_ = std::getenv("GPU_AWARE_MPI") != nullptr ? Side::device : Side::host;
    int rank_ = 0;
    int ranks_ = 1;
    Lines plate_;
    int64_t steps_done_ = 0;
};
