// The kernels that HIP and ROCr bring along, done on the CPU. No other kernel runs.
#include <elf.h>

#include <array>
#include <string>

#include "test/runtimes/amd/queue.hpp"

namespace cistern::stand_in {
namespace {

// From the symbol table of the loaded code object around the descriptor; empty if there is none.
std::string name_in_code_object(const AddressSpace &space, uint64_t descriptor_address) {
    constexpr uint64_t object_alignment = 256;
    constexpr uint64_t largest_object_bytes = 1 << 20;
    uint64_t base = descriptor_address / object_alignment * object_alignment;
    for (;; base -= object_alignment) {
        const std::span<char> bytes = space.find(base);
        if (bytes.empty() || descriptor_address - base > largest_object_bytes) return "";
        if (std::memcmp(bytes.data(), ELFMAG, SELFMAG) == 0) break;
    }

    std::map<int64_t, uint64_t> tables;
    const auto header = load<Elf64_Ehdr>(space, base);
    for (uint64_t index = 0; index < header.e_phnum; ++index) {
        const auto segment =
            load<Elf64_Phdr>(space, base + header.e_phoff + index * sizeof(Elf64_Phdr));
        if (segment.p_type != PT_DYNAMIC) continue;
        for (uint64_t offset = 0; offset < segment.p_memsz; offset += sizeof(Elf64_Dyn)) {
            const auto entry = load<Elf64_Dyn>(space, base + segment.p_vaddr + offset);
            tables[entry.d_tag] = base + entry.d_un.d_ptr;
        }
    }

    struct HashHeader {
        uint32_t bucket_count;
        uint32_t symbol_count;
    };
    const uint32_t symbol_count = load<HashHeader>(space, tables.at(DT_HASH)).symbol_count;
    for (uint64_t index = 0; index < symbol_count; ++index) {
        const auto symbol =
            load<Elf64_Sym>(space, tables.at(DT_SYMTAB) + index * sizeof(Elf64_Sym));
        if (base + symbol.st_value == descriptor_address)
            return space.at(tables.at(DT_STRTAB) + symbol.st_name).data();
    }
    return "";
}

struct CopyBuffer {
    uint64_t from;
    uint64_t to;
    uint64_t size;
};

struct FillBuffer {
    uint64_t address;
    uint64_t pattern_address;
    uint32_t pattern_units;
    uint32_t unit_bytes;
    uint64_t end;
};

// One of the two addresses is 0. A write has no condition and no mask.
struct StreamOperation {
    enum class Condition : uint32_t { at_least, equal };

    uint64_t address_of_32_bits;
    uint64_t address_of_64_bits;
    uint64_t value;
    Condition condition;
    alignas(uint64_t) uint64_t mask;
};

template <typename Word>
bool is_met(std::atomic_ref<Word> word, const StreamOperation &wait) {
    const Word found = word & static_cast<Word>(wait.mask);
    const auto wanted = static_cast<Word>(wait.value);
    if (wait.condition == StreamOperation::Condition::at_least) return found >= wanted;
    if (wait.condition == StreamOperation::Condition::equal) return found == wanted;
    die("a stream's wait for the condition %u is not modelled",
        static_cast<unsigned>(wait.condition));
}

template <typename Use>
bool use_word(const AddressSpace &space, const StreamOperation &operation, Use use) {
    return operation.address_of_32_bits != 0
               ? use(word_at<uint32_t>(space, operation.address_of_32_bits))
               : use(word_at<uint64_t>(space, operation.address_of_64_bits));
}

// ROCr's kernels have no names, so the shape of the arguments tells them apart. A copy goes in
// phases, each of which starts where the last ended: four, or two if the sides are aligned unalike.
void run_nameless(const AddressSpace &space, uint64_t arguments_address) {
    struct Phase {
        uint64_t from;
        uint64_t to;
    };
    struct FillWords {
        uint64_t address;
        uint64_t tail_address;
        uint64_t end;
        uint32_t pattern;
    };
    const auto [first, second] = load<std::array<Phase, 2>>(space, arguments_address);
    if (second.from - first.from == second.to - first.to) {
        const uint64_t phases = (first.from - first.to) % sizeof(uint32_t) == 0 ? 4 : 2;
        const auto end = load<Phase>(space, arguments_address + phases * sizeof(Phase));
        if (end.from - first.from != end.to - first.to) die("a nameless kernel is not modelled");
        space.copy(first.to, first.from, end.from - first.from);
        return;
    }
    const auto fill = load<FillWords>(space, arguments_address);
    if (fill.tail_address < fill.address || fill.end < fill.tail_address)
        die("a nameless kernel is not modelled");
    space.fill(fill.address, fill.end - fill.address, bytes_of(fill.pattern));
}

}  // namespace

bool run_kernel(const AddressSpace &space, uint64_t descriptor_address,
                uint64_t arguments_address) {
    const std::string name = name_in_code_object(space, descriptor_address);
    if (name.empty()) {
        run_nameless(space, arguments_address);
    } else if (name == "__amd_rocclr_copyBuffer.kd") {
        const auto copy = load<CopyBuffer>(space, arguments_address);
        space.copy(copy.to, copy.from, copy.size);
    } else if (name == "__amd_rocclr_fillBufferAligned.kd") {
        const auto fill = load<FillBuffer>(space, arguments_address);
        space.fill(
            fill.address, fill.end - fill.address,
            space.at(fill.pattern_address).first(size_t{fill.pattern_units} * fill.unit_bytes));
    } else if (name == "__amd_rocclr_streamOpsWrite.kd") {
        const auto write = load<StreamOperation>(space, arguments_address);
        return use_word(space, write, [&]<typename Word>(std::atomic_ref<Word> word) {
            word = static_cast<Word>(write.value);
            return true;
        });
    } else if (name == "__amd_rocclr_streamOpsWait.kd") {
        const auto wait = load<StreamOperation>(space, arguments_address);
        return use_word(space, wait, [&](auto word) { return is_met(word, wait); });
    } else if (name != "__amd_rocclr_initHeap.kd") {  // only a kernel's malloc would use that heap
        die("the kernel %s is not modelled", name.c_str());
    }
    return true;
}

}  // namespace cistern::stand_in
