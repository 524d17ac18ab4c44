// The rings that a GPU would read, and what it would do with their packets.
#pragma once

#include <atomic>

#include "test/runtimes/common/address_space.hpp"

namespace cistern::stand_in {

struct Queue {
    enum class Step { blocked, done, done_and_interrupts };

    Step (*run_packet)(Queue &queue);  // the one at the read position
    const AddressSpace &space;
    uint64_t ring_address;
    uint64_t ring_bytes;
    std::atomic_ref<uint64_t> read_position;
    std::atomic_ref<uint64_t> write_position;
};

// Compute queues count their positions in packets, and copy engines' queues in bytes.
Queue::Step run_compute_packet(Queue &queue);
Queue::Step run_copy_packet(Queue &queue);

// Does on the CPU what one of the runtime's own kernels would. False if that one is still waiting.
bool run_kernel(const AddressSpace &space, uint64_t descriptor_address, uint64_t arguments_address);

template <typename Value>
Value load(const AddressSpace &space, uint64_t address) {
    Value value{};
    space.read(address, &value, sizeof value);
    return value;
}

// For a word that the program may use at the same time.
template <typename Word>
std::atomic_ref<Word> word_at(const AddressSpace &space, uint64_t address) {
    return std::atomic_ref{*reinterpret_cast<Word *>(space.at(address).data())};
}

template <typename Pattern>
std::span<const char> bytes_of(const Pattern &pattern) {
    return {reinterpret_cast<const char *>(&pattern), sizeof pattern};
}

}  // namespace cistern::stand_in
