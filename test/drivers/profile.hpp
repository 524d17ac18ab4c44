// The machine that the simulated GPU pretends to be.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::simulated {

// When queued work runs, other than when a synchronisation needs it.
enum class Order {
    late,    // never: a query says "not yet" until the test or a synchronisation runs the work
    random,  // now and then, on a stream that the seed picks
    eager,   // as soon as nothing holds it back
};

// Who closes the descriptor that Level Zero exports.
enum class ExportedFile { driver_keeps_one, fresh_each_time };

// What Level Zero does with the descriptor that it imports.
enum class ImportedFile { closes_at_once, closes_at_free, borrows, leaks_a_copy };

// The defaults are a discrete GPU with a current driver.
struct Profile {
    int device_count = 2;
    size_t capacity_bytes = size_t{80} << 30;  // of each device
    size_t largest_reservation_bytes = size_t{1} << 44;
    size_t granularity_bytes = size_t{2} << 20;
    Order order = Order::late;
    uint64_t seed = 1;

    bool integrated = false;
    bool managed_memory = true;
    bool refuses_managed_memory = false;  // whatever it advertises
    bool concurrent_managed_access = true;
    bool virtual_memory = true;
    bool rdma_pages = true;
    bool peers = true;  // each device can be given access to the memory of every other
    bool stream_ids = true;
    bool unpinning_waits = true;
    bool ordered_frees = false;           // of plain allocations, which then wait for no device
    bool always_needs_a_context = false;  // even to describe a stream or to reserve addresses
    bool top_addresses = false;  // device memory lies just under 2^64, as on Intel's newer GPUs
    int level_zero_minor = 14;   // of its API
    bool intel_quirks = false;   // see Quirks in level_zero/face.hpp

    // Device N is physical device first_device + N * device_step, in every process.
    int first_device = 0;
    int device_step = 1;
    bool page_descriptors = true;
    bool dma_buf = true;
    ExportedFile exported_file = ExportedFile::driver_keeps_one;
    ImportedFile imported_file = ImportedFile::closes_at_once;
};

inline constexpr Profile discrete{};
inline constexpr Profile integrated{.device_count = 1, .integrated = true, .rdma_pages = false};
inline constexpr Profile no_managed_memory{.managed_memory = false,
                                           .concurrent_managed_access = false};
inline constexpr Profile refused_managed_memory{.refuses_managed_memory = true};
inline constexpr Profile no_peers{.peers = false};
inline constexpr Profile no_concurrent_managed_access{.concurrent_managed_access = false};
inline constexpr Profile no_virtual_memory{.virtual_memory = false, .rdma_pages = false};
inline constexpr Profile no_stream_ids{.stream_ids = false};

constexpr int pci_bus_of(int device) {
    return 0x10 * (device + 1);
}

}  // namespace cistern::simulated
