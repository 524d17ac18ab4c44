#include "src/replay/trace.hpp"

#include <algorithm>

#include "src/replay/errors.hpp"

namespace cistern::replay {
namespace {

std::string list_numbers(const std::vector<Trace> &pools) {
    const std::string first = std::to_string(pools.front().recorded->number);
    if (pools.size() == 1) return "its only pool is " + first;
    return "its " + std::to_string(pools.size()) + " pools are numbered from " + first + " to " +
           std::to_string(pools.back().recorded->number);
}

}  // namespace

Trace &TraceFile::choose(std::optional<uint64_t> number) {
    const auto demand = [](const Trace &pool) {
        return std::pair{pool.peak_requested_bytes, pool.events.size()};
    };
    if (!number) return *std::ranges::max_element(pools, {}, demand);
    const std::string &name = pools[0].name;
    if (!pools[0].recorded) throw BadInput(name + ": this is no recording, so it names no pools");
    for (Trace &pool : pools) {
        if (pool.recorded->number == *number) return pool;
    }
    throw BadInput(name + ": there is no pool " + std::to_string(*number) + "; " +
                   list_numbers(pools));
}

Trace &TraceFile::choose_playable(std::optional<uint64_t> number) {
    Trace &trace = choose(number);
    if (!trace.events.empty()) return trace;
    throw BadInput(trace.name + ": nothing was allocated" +
                   (number ? " from pool " + std::to_string(*number) : ""));
}

}  // namespace cistern::replay
