// The packets of a copy engine's (SDMA) queue.
#include <array>

#include "test/runtimes/amd/queue.hpp"
#include "test/runtimes/amd/topology.hpp"

namespace cistern::stand_in {
namespace {

using enum Queue::Step;

enum class Operation : uint8_t {
    nothing = 0,
    copy = 1,
    fence = 5,
    trap = 6,
    poll = 8,
    atomic = 10,
    fill = 11,
    timestamp = 13,
    cache_control = 17,
};

#pragma pack(push, 4)
struct Header {
    Operation operation;
    uint8_t variant;
    uint16_t extra;
};

struct Copy {
    uint32_t last_byte;
    uint32_t swaps;
    uint64_t from;
    uint64_t to;
};

struct Fence {
    uint64_t address;
    uint32_t value;
};

struct Trap {
    uint32_t event_id;
};

struct Poll {
    uint64_t address;
    uint32_t value;
    uint32_t mask;
    uint32_t retries;
};

struct Atomic {
    uint64_t address;
    uint64_t operand;
    uint64_t compared;
    uint32_t interval;
};

struct Fill {
    uint64_t address;
    uint32_t pattern;
    uint32_t last_word;  // its offset in bytes
};

struct Timestamp {
    uint64_t address;
};

struct CacheControl {
    std::array<uint32_t, 4> range;
};
#pragma pack(pop)

// What Header::extra holds.
constexpr uint16_t padding_words_mask = 0x3fff;
constexpr uint16_t polls_memory = 0x8000;  // not a register
constexpr uint16_t poll_condition_mask = 0x7000;
constexpr uint16_t poll_until_equal = 0x3000;
constexpr uint16_t atomic_add_64 = 47 << 9;

void require(bool is_modelled, Header header) {
    if (is_modelled) return;
    die("the copy engine's packet %u, variant %u, with %#x is not modelled",
        static_cast<unsigned>(header.operation), header.variant, header.extra);
}

Queue::Step run(const AddressSpace &space, Header header, Copy copy) {
    constexpr uint8_t linear = 0;
    require(header.variant == linear, header);
    space.copy(copy.to, copy.from, uint64_t{copy.last_byte} + 1);
    return done;
}

Queue::Step run(const AddressSpace &space, Header /*header*/, Fence fence) {
    word_at<uint32_t>(space, fence.address) = fence.value;
    return done;
}

Queue::Step run(const AddressSpace & /*space*/, Header /*header*/, Trap /*trap*/) {
    return done_and_interrupts;
}

// Polling a register is how ROCr flushes a cache, which does not exist here.
Queue::Step run(const AddressSpace &space, Header header, Poll poll) {
    if ((header.extra & polls_memory) == 0) return done;
    require((header.extra & poll_condition_mask) == poll_until_equal, header);
    return (word_at<uint32_t>(space, poll.address) & poll.mask) == poll.value ? done : blocked;
}

Queue::Step run(const AddressSpace &space, Header header, Atomic atomic) {
    require(header.extra == atomic_add_64, header);
    word_at<uint64_t>(space, atomic.address) += atomic.operand;
    return done;
}

Queue::Step run(const AddressSpace &space, Header /*header*/, Fill fill) {
    const uint64_t words = fill.last_word / sizeof fill.pattern + 1;
    space.fill(fill.address, words * sizeof fill.pattern, bytes_of(fill.pattern));
    return done;
}

Queue::Step run(const AddressSpace &space, Header /*header*/, Timestamp timestamp) {
    word_at<uint64_t>(space, timestamp.address) = gpu_ticks();
    return done;
}

Queue::Step run(const AddressSpace & /*space*/, Header /*header*/, CacheControl /*control*/) {
    return done;
}

template <typename Body>
Queue::Step run_as(Queue &queue, Header header, uint64_t address) {
    const Queue::Step step =
        run(queue.space, header, load<Body>(queue.space, address + sizeof header));
    if (step != blocked) queue.read_position += sizeof header + sizeof(Body);
    return step;
}

}  // namespace

Queue::Step run_copy_packet(Queue &queue) {
    const uint64_t address = queue.ring_address + queue.read_position % queue.ring_bytes;
    const auto header = load<Header>(queue.space, address);
    switch (header.operation) {
        case Operation::nothing:
            queue.read_position +=
                sizeof header + (header.extra & padding_words_mask) * sizeof(uint32_t);
            return done;
        case Operation::copy:
            return run_as<Copy>(queue, header, address);
        case Operation::fence:
            return run_as<Fence>(queue, header, address);
        case Operation::trap:
            return run_as<Trap>(queue, header, address);
        case Operation::poll:
            return run_as<Poll>(queue, header, address);
        case Operation::atomic:
            return run_as<Atomic>(queue, header, address);
        case Operation::fill:
            return run_as<Fill>(queue, header, address);
        case Operation::timestamp:
            return run_as<Timestamp>(queue, header, address);
        case Operation::cache_control:
            return run_as<CacheControl>(queue, header, address);
    }
    die("the copy engine's packet %u is not modelled", static_cast<unsigned>(header.operation));
}

}  // namespace cistern::stand_in
