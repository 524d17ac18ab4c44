// What the sources of the Level Zero face share.
//
// The machine has two drivers: the first has an NPU alone, and the second the GPUs. Each GPU has
// two sub-devices, and two memories of which the second is half as large. Like Intel's driver, it
// classifies the memory of every context.
#pragma once

#include <algorithm>
#include <chrono>

#include "test/drivers/gpu/face.hpp"
#include "test/drivers/level_zero/api.hpp"

namespace cistern::gpu::level_zero {

#define CISTERN_DECLARE(need, name, parameters) \
    extern "C" [[gnu::visibility("default")]] Status name parameters;
CISTERN_LEVEL_ZERO_SIMULATED(CISTERN_DECLARE)
#undef CISTERN_DECLARE

using simulated::caller;
using simulated::Error;
using simulated::Handle;
using simulated::handle;
using simulated::Kind;
using simulated::Machine;
using simulated::Refusal;
using simulated::store;

Status to_status(Error error);

using Face = simulated::Face<to_status>;

inline constexpr size_t largest_allocation_bytes = size_t{4} << 30;
inline constexpr uint32_t memory_count = 2;
inline constexpr uint32_t copy_ordinal = 0;
inline constexpr uint32_t compute_ordinal = 1;

// The GPU that a handle is, or is a sub-device of.
int number_of(Machine &machine, Device device);

// An allocation or a mapping.
struct Holding {
    size_t size;
    Handle context;
    Device device;
    Page page = nullptr;  // a mapping's
    bool is_imported = false;
    bool is_uncached = false;
    bool is_resident = false;
    bool is_from_file = false;
    int descriptor = -1;  // that it closes at the free
};

// The rest of zeMemAllocDevice and zeMemGetAllocProperties, for a chain that asks for it.
void import_file(Machine &machine, Holding holding, const ImportFile &file, void **ptr);
void export_file(Machine &machine, const void *base, ExportFile &file);

struct ListState {
    Handle context;
    int device;
    uint32_t ordinal;  // of its engine
    bool is_in_order;
    bool has_loose_command = false;  // one that no barrier has followed
};

struct EventState {
    Handle pool;
    uint32_t index;
    std::shared_ptr<bool> host_has_signalled = std::make_shared<bool>();
    simulated::Points signal{};  // one at most
    simulated::Points waits{};
    // With Intel's quirks, a reset after an in-order list's signal holds only for such lists.
    bool was_signalled_in_order = false;
};

struct PoolState {
    Handle context;
    std::vector<bool> is_taken;
};

// What Intel's driver does beyond the specification. Unless the profile asks, these do no more.
class Quirks {
public:
    // The lists of one engine run in the order of all their appends.
    void share_engine(Machine &machine, List list, const std::function<void()> &append);
    // A command holds on to every mapping in its operand's reservation. Without concurrent access,
    // it takes all of a managed allocation from the host.
    void use(Machine &machine, List list, const void *ptr);
    // Plain host memory is read or written only when the copy runs. False for any other copy.
    static bool queue_host_copy(Machine &machine, List list, void *dst, const void *src,
                                size_t size);

    // What is freed is kept for reuse: device memory for a while, and a registered range until an
    // allocation of host memory takes it.
    void keep(Machine &machine, const void *ptr, const Holding &freed);
    [[nodiscard]] bool keeps_range_at(const void *ptr) const;
    std::optional<simulated::Span> take_range(size_t size);
    [[nodiscard]] size_t kept_bytes(int device) const;

    std::map<uintptr_t, simulated::Span> reservations;

private:
    using Clock = std::chrono::steady_clock;

    struct Kept {
        int device;
        size_t size;
        Clock::time_point until;
    };

    std::map<std::pair<int, uint32_t>, simulated::Points> engines_;  // the last work on each
    std::map<uintptr_t, simulated::Span> ranges_;
    std::vector<Kept> device_memory_;
};

struct State {
    std::map<Handle, bool> contexts;  // whether the code under test made it
    std::map<uintptr_t, Holding> holdings;
    std::map<uint64_t, Device> pages;
    std::map<Handle, ListState> lists;
    std::map<Handle, PoolState> pools;
    std::map<Handle, EventState> events;
    std::map<uintptr_t, simulated::Span> imported_pointers;
    Quirks quirks;

    static State &of(Machine &machine) {
        if (machine.face_state == nullptr) machine.face_state = std::make_shared<State>();
        return *static_cast<State *>(machine.face_state.get());
    }

    // Null for plain host memory.
    Holding *holding_at(const void *ptr);
};

inline void require(Machine &machine, bool rule, const char *breach) {
    machine.violations.require(rule, Error::invalid_value, breach);
}

template <typename Map>
auto &find(Machine &machine, Map &map, const void *key) {
    machine.violations.require(map.contains(handle(key)), Error::invalid_handle, "a stale handle");
    return map.at(handle(key));
}

// Checks the structure's type, and returns it.
template <typename Structure>
Structure &typed(Machine &machine, Structure *structure) {
    require(machine, structure != nullptr && structure->type == Structure{}.type,
            "a structure is missing or of the wrong type");
    return *structure;
}

// Null unless the chain starts with an Extension.
template <typename Extension, typename Void>
Extension *chained(Void *next) {
    const bool matches = next != nullptr && *static_cast<const Type *>(next) == Extension{}.type;
    return matches ? static_cast<Extension *>(next) : nullptr;
}

// The harness has every function, whatever the profile says.
inline void require_api(const Machine &machine, int minor) {
    if (caller().observed && machine.profile.level_zero_minor < minor)
        throw Refusal{Error::unsupported};
}

// The harness cannot learn a provider's own context from every loader, so its own stands for any.
void require_one_context(Machine &machine, Handle one, Handle other);

// Makes a context current, which the machine's streams and events need.
class Within {
public:
    Within(Machine &machine, Handle context) : machine_(machine) { machine.contexts.push(context); }
    Within(const Within &) = delete;
    ~Within() { machine_.contexts.pop(); }

private:
    Machine &machine_;
};

}  // namespace cistern::gpu::level_zero
