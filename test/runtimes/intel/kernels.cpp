#include "test/runtimes/intel/kernels.hpp"

#include <bit>

#include "test/runtimes/intel/built_ins.hpp"

namespace cistern::stand_in {
namespace {

struct Call {
    const GpuMemory &memory;
    const BuiltIn &kernel;
    const Launch &launch;

    template <typename Parameter>
    [[nodiscard]] uint64_t operator[](Parameter index) const {
        const auto found = kernel.arguments.find(index);
        if (found == kernel.arguments.end())
            die("%s has no argument %d in its payload", kernel.name.c_str(), index);
        const auto [offset, size] = found->second;
        uint64_t value = 0;
        if (size > sizeof value || offset + size > launch.payload.size())
            die("argument %d of %s is outside its payload", index, kernel.name.c_str());
        std::memcpy(&value, launch.payload.data() + offset, size);
        return value;
    }
};

void copy_items(const Call &call, uint64_t item_bytes) {
    enum Parameter { target, source, item_count, target_offset, source_offset };
    call.memory.copy(call[target] + call[target_offset], call[source] + call[source_offset],
                     item_bytes * std::min(call.launch.items, call[item_count]));
}

void fill_with_value(const Call &call, uint64_t item_bytes) {
    enum Parameter { target, target_offset, value };
    const auto word = static_cast<uint32_t>(call[value]);
    call.memory.fill(call[target] + call[target_offset], item_bytes * call.launch.items,
                     {reinterpret_cast<const char *>(&word), std::min(item_bytes, sizeof word)});
}

void fill_with_pattern(const Call &call, uint64_t item_bytes) {
    enum Parameter { target, target_offset, pattern, pattern_items };
    // The kernels find an item's place in the pattern with a mask.
    if (!std::has_single_bit(call[pattern_items])) die("a pattern's length is no power of two");
    std::string bytes(item_bytes * std::min(call[pattern_items], call.launch.items), '\0');
    call.memory.read(call[pattern], bytes.data(), bytes.size());
    call.memory.fill(call[target] + call[target_offset], item_bytes * call.launch.items, bytes);
}

}  // namespace

void run_kernel(const GpuMemory &memory, const Launch &launch) {
    struct Known {
        std::string_view name;
        void (*run)(const Call &, uint64_t item_bytes);
        uint64_t item_bytes;
    };
    static constexpr std::array known{Known{"CopyBufferToBufferSideRegion", copy_items, 1},
                                      Known{"CopyBufferToBufferMiddleRegion", copy_items, 16},
                                      Known{"FillBufferImmediateLeftOver", fill_with_value, 1},
                                      Known{"FillBufferImmediate", fill_with_value, 16},
                                      Known{"FillBufferMiddle", fill_with_pattern, 4},
                                      Known{"FillBufferLeftLeftover", fill_with_pattern, 1},
                                      Known{"FillBufferRightLeftover", fill_with_pattern, 1}};
    const BuiltIn &kernel = identify_built_in(memory, launch.code);
    for (const auto &[name, run, item_bytes] : known) {
        if (kernel.name == name) return run({memory, kernel, launch}, item_bytes);
    }
    die("the driver's kernel %s is not modelled", kernel.name.c_str());
}

}  // namespace cistern::stand_in
