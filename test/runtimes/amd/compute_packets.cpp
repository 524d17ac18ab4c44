// The packets of a compute queue, as HSA's Architected Queuing Language lays them out.
#include <array>
#include <bit>

#include "test/runtimes/amd/queue.hpp"
#include "test/runtimes/amd/topology.hpp"

namespace cistern::stand_in {
namespace {

enum class Type : uint8_t { vendor = 0, invalid = 1, dispatch = 2, barrier_and = 3 };
enum class VendorFormat : uint8_t { command_buffer = 1, barrier_value = 2 };
enum class Condition : uint32_t { equal, unequal, less, at_least };

struct Dispatch {
    std::array<uint32_t, 6> sizes;
    uint64_t descriptor_address;
    uint64_t arguments_address;
    uint64_t reserved;
};

struct BarrierAnd {
    std::array<uint64_t, 5> signals;
    uint64_t reserved;
};

struct BarrierValue {
    uint64_t signal;
    int64_t value;
    int64_t mask;
    Condition condition;
    std::array<uint32_t, 5> reserved;
};

struct Packet {
    Type type;
    uint8_t fences;
    VendorFormat format;
    std::array<uint8_t, 5> reserved;
    std::array<uint64_t, 6> body;
    uint64_t completion_signal;
};

struct Signal {
    int64_t kind;
    int64_t value;
    uint64_t mailbox_address;
    uint64_t event_id;
    uint64_t start_ticks;
    uint64_t end_ticks;
};

std::atomic_ref<int64_t> value_of(const AddressSpace &space, uint64_t signal) {
    return word_at<int64_t>(space, signal + offsetof(Signal, value));
}

bool is_open(const AddressSpace &space, const BarrierAnd &barrier) {
    return std::ranges::all_of(barrier.signals, [&](uint64_t signal) {
        return signal == 0 || value_of(space, signal) == 0;
    });
}

bool is_open(const AddressSpace &space, const BarrierValue &barrier) {
    if (barrier.signal == 0) return true;
    const int64_t value = value_of(space, barrier.signal) & barrier.mask;
    switch (barrier.condition) {
        case Condition::equal:
            return value == barrier.value;
        case Condition::unequal:
            return value != barrier.value;
        case Condition::less:
            return value < barrier.value;
        case Condition::at_least:
            return value >= barrier.value;
    }
    die("a barrier has the unknown condition %u", static_cast<unsigned>(barrier.condition));
}

// False if the packet has to wait.
bool run(const AddressSpace &space, const Packet &packet) {
    if (packet.type == Type::dispatch) {
        const auto dispatch = std::bit_cast<Dispatch>(packet.body);
        return run_kernel(space, dispatch.descriptor_address, dispatch.arguments_address);
    }
    if (packet.type == Type::barrier_and)
        return is_open(space, std::bit_cast<BarrierAnd>(packet.body));
    if (packet.type == Type::vendor && packet.format == VendorFormat::barrier_value)
        return is_open(space, std::bit_cast<BarrierValue>(packet.body));
    // ROCr sends one to flush the instruction caches, which do not exist here.
    if (packet.type == Type::vendor && packet.format == VendorFormat::command_buffer) return true;
    die("the compute packet of type %u and format %u is not modelled",
        static_cast<unsigned>(packet.type), static_cast<unsigned>(packet.format));
}

}  // namespace

Queue::Step run_compute_packet(Queue &queue) {
    const AddressSpace &space = queue.space;
    const uint64_t address =
        queue.ring_address + queue.read_position * sizeof(Packet) % queue.ring_bytes;
    // The runtime takes a slot first, and writes the type last.
    const auto type = word_at<Type>(space, address);
    if (type == Type::invalid) return Queue::Step::blocked;
    const auto packet = load<Packet>(space, address);
    if (!run(space, packet)) return Queue::Step::blocked;
    type = Type::invalid;
    ++queue.read_position;

    const uint64_t signal = packet.completion_signal;
    if (signal == 0) return Queue::Step::done;
    const uint64_t ticks = gpu_ticks();
    word_at<uint64_t>(space, signal + offsetof(Signal, start_ticks)) = ticks;
    word_at<uint64_t>(space, signal + offsetof(Signal, end_ticks)) = ticks + 1;
    --value_of(space, signal);
    return Queue::Step::done_and_interrupts;
}

}  // namespace cistern::stand_in
