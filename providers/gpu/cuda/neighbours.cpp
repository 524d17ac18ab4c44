#include "providers/gpu/cuda/neighbours.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "providers/gpu/system.hpp"

namespace cistern::gpu::cuda {
namespace {

// Open MPI, MPICH and its heirs, a copy inside a Python wheel, and those of Windows.
constexpr std::array mpi_libraries{"libmpi.", "libmpi_", "libmpi-", "libmpich", "msmpi.", "impi."};

// Open MPI, PMIx, PMI (Hydra, Slurm, Flux, Cray), MVAPICH and HPE's PALS. Slurm's own variables are
// no sign, since it starts other programs too.
constexpr std::array launcher_variables{
    "OMPI_COMM_WORLD_RANK", "PMIX_RANK",  "PMI_RANK", "PMI_PORT",
    "MV2_COMM_WORLD_RANK",  "PALS_RANKID"};

constexpr const char *graph_variable = "NCCL_GRAPH_REGISTER";

bool has_mpi_library(const cistern_services &services) noexcept {
    const bool is_global = system::find_global_symbol("MPI_Init") != nullptr;
    system::take_loader_error();
    return is_global || std::ranges::any_of(mpi_libraries, [&](const char *start) {
               return services.has_library(start) != 0;
           });
}

bool has_mpi_launcher() noexcept {
    return std::ranges::any_of(launcher_variables,
                               [](const char *name) { return std::getenv(name) != nullptr; });
}

// NCCL registers the buffers of a captured collective with its peers, unless told not to.
bool nccl_registers_in_graphs() noexcept {
    const char *setting = std::getenv(graph_variable);
    return setting == nullptr || std::strcmp(setting, "0") != 0;
}

// 0 if it is not loaded.
int nccl_version() noexcept {
    void *library = system::reopen_library("libnccl.so.2");
    void *symbol = library != nullptr ? system::find_symbol(library, "ncclGetVersion")
                                      : system::find_global_symbol("ncclGetVersion");
    int version = 0;
    if (symbol != nullptr) reinterpret_cast<int (*)(int *)>(symbol)(&version);
    if (library != nullptr) system::close_library(library);
    system::take_loader_error();
    return version;
}

// Before 2.28 it registers a buffer through the handle of its first page. One that is loaded later
// could not be seen in time, so it is told not to register. It reads "00" as 0, and Cistern does
// not: a copy that Cistern cannot see may have read the variable already.
bool may_nccl_take_buffers_for_one_page() noexcept {
    constexpr int first_to_check = 22800;
    if (!nccl_registers_in_graphs()) return false;
    const int version = nccl_version();
    return version == 0 ? !system::add_variable(graph_variable, "00") : version < first_to_check;
}

}  // namespace

const char *who_needs_plain_memory(const cistern_services &services,
                                   bool may_leave_device) noexcept {
    if (has_mpi_library(services))
        return "an MPI library is loaded, and MPI's fast paths need plain allocations";
    if (has_mpi_launcher())
        return "an MPI launcher started this process, and MPI's fast paths need plain allocations";
    if (may_leave_device && may_nccl_take_buffers_for_one_page()) {
        return "NCCL before 2.28 may be in use, whose graphs map only a buffer's first page unless "
               "NCCL_GRAPH_REGISTER=0";
    }
    return nullptr;
}

bool may_watch_frees(const cistern_services &services) noexcept {
    return has_mpi_library(services) || services.has_library("libucm.") != 0;
}

// NCCL has no call that tells whether it is in use, but each communicator keeps such a socket.
// Nor can a graph be seen that allocates nothing.
const char *who_may_hold_pages() noexcept {
    if (!nccl_registers_in_graphs() || !system::has_socket_named("nccl-socket-")) return nullptr;
    return "NCCL may have given the pool's pages to other ranks for a graph, and they would go on "
           "using the old ones; set NCCL_GRAPH_REGISTER=0, or destroy the communicators first";
}

}  // namespace cistern::gpu::cuda
