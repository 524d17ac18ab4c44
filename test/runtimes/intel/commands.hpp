// The commands of Xe-HPC and Xe2 that Intel's driver puts in a batch, as far as they have an effect
// on memory. Bit fields start at the lowest bit.
#pragma once

#include <array>
#include <cstdint>

namespace cistern::stand_in {

constexpr uint32_t bits(uint32_t word, unsigned lowest, unsigned highest) {
    return (word >> lowest) & ((2U << (highest - lowest)) - 1);
}

struct Wide {
    uint32_t low;
    uint32_t high;

    [[nodiscard]] uint64_t value() const { return uint64_t{high} << 32 | low; }
    // The lowest bits of an address field hold flags.
    [[nodiscard]] uint64_t address(uint64_t alignment = 4) const {
        return value() & ~(alignment - 1);
    }
};

enum class Client : uint32_t { streamer = 0, blitter = 2, pipeline = 3 };

enum class StreamerOpcode : uint32_t {
    no_operation = 0x00,
    set_predicate = 0x01,
    user_interrupt = 0x02,
    arbitration_check = 0x05,
    arbitration_on_off = 0x08,
    memory_fence = 0x09,
    batch_end = 0x0a,
    first_with_a_length = 0x10,
    semaphore_wait = 0x1c,
    store_data = 0x20,
    load_register = 0x22,
    store_register = 0x24,
    flush = 0x26,
    load_register_from_memory = 0x29,
    load_register_from_register = 0x2a,
    atomic = 0x2f,
    batch_start = 0x31,
};

enum class BlitterOpcode : uint32_t { copy = 0x5a, set = 0x5b };

enum class PipelineOpcode : uint32_t {
    state_prefetch = 0x6003,
    state_base_address = 0x6101,
    system_fence_address = 0x6109,
    compute_mode = 0x6105,
    pipeline_select = 0x6904,
    front_end_state = 0x7200,
    compute_walker = 0x7208,
    binding_table_pool = 0x7919,
    pipe_control = 0x7a00,
};

enum class PostSync : uint32_t { none = 0, write_value = 1, write_timestamp = 3 };

struct SetPredicate {
    uint32_t condition : 4;  // 0 turns predication off
};

struct BatchStart {
    uint32_t : 15, is_predicated : 1, : 6, is_call : 1, : 9;
    Wide target;
};

struct SemaphoreWait {
    enum Comparison : uint32_t { greater, at_least, less, at_most, equal, unequal };

    uint32_t : 12;
    Comparison comparison : 3;
    uint32_t : 1, polls_a_register : 1, value_is_in_register : 1, : 14;
    uint32_t value;
    Wide word;
};

struct StoreData {
    uint32_t : 21, is_wide : 1, : 10;
    Wide target;
    Wide data;
};

struct Register {
    uint32_t field;

    // Without the engine's base, which a command may leave to the hardware.
    [[nodiscard]] uint32_t offset() const { return field & 0x7fc; }
};

inline constexpr uint32_t first_general_register = 0x600;

struct RegisterValue {
    Register target;
    uint32_t value;
};

struct RegisterAndMemory {
    uint32_t header;
    Register named;
    Wide word;
};

struct RegisterToRegister {
    uint32_t header;
    Register source;
    Register target;
};

struct Flush {
    uint32_t : 14;
    PostSync post_sync : 2;
    uint32_t : 16;
    Wide target;
    Wide data;
};

struct Atomic {
    enum Operation : uint32_t { move = 4, increment = 5, decrement = 6, add = 7 };

    uint32_t : 8;
    Operation operation : 5;
    uint32_t is_wide : 1, : 18;
    Wide target;
    uint32_t operand_low;
    uint32_t second_operand_low;
    uint32_t operand_high;
};

struct BlitShape {
    uint32_t : 17, is_matrix : 1, : 1, unit : 2, : 11;  // unit 0 is bytes
    uint32_t last_column : 24, : 8;
    uint32_t last_row : 18, : 14;

    [[nodiscard]] uint64_t row_bytes() const { return uint64_t{last_column} + 1; }
    [[nodiscard]] uint64_t rows() const { return is_matrix != 0 ? uint64_t{last_row} + 1 : 1; }
};

struct Pitch {
    uint32_t less_one : 18, : 14;

    [[nodiscard]] uint64_t bytes() const { return uint64_t{less_one} + 1; }
};

struct BlitCopy {
    BlitShape shape;
    Pitch source_pitch;
    Pitch target_pitch;
    Wide source;
    Wide target;
};

struct BlitSet {
    BlitShape shape;
    Pitch pitch;
    Wide target;
    uint32_t : 24, value : 8;
};

struct PipeControl {
    uint32_t header;
    uint32_t : 14;
    PostSync post_sync : 2;
    uint32_t : 16;
    Wide target;
    Wide data;
};

struct StateBaseAddress {
    struct Base : Wide {
        [[nodiscard]] bool is_changed() const { return (low & 1) != 0; }
    };

    uint32_t header;
    Base general_state;
    std::array<uint32_t, 7> other_bases;
    Base instructions;
};

// Between the two parts, the generations have different numbers of words.
struct WalkerHead {
    uint32_t : 8, is_predicated : 1, is_partitioned : 1, has_indirect_counts : 1, : 21;
    uint32_t debug_id;
    uint32_t indirect_bytes : 17, : 15;
    uint32_t indirect_offset;  // from the general state's base
    uint32_t : 25, has_inline_data : 1, : 4, log2_of_lanes_by_8 : 2;
    uint32_t last_threads_lanes;  // a mask
    uint32_t local_size;
    std::array<uint32_t, 3> groups;
};

struct WalkerTail {
    uint32_t kernel_offset;  // from the instructions' base
    std::array<uint32_t, 4> kernel_state;
    uint32_t threads_in_group : 10, : 22;
    std::array<uint32_t, 2> more_kernel_state;
    PostSync post_sync : 2;
    uint32_t : 30;
    Wide target;
    Wide data;
    std::array<char, 32> inline_data;
};

}  // namespace cistern::stand_in
