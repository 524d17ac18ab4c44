#include "providers/numa/placement.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace cistern::numa {
namespace {

constexpr int preferred_many = 5;  // from Linux 5.15
// The kernel reads one bit less than it is told.
constexpr unsigned long mask_bits = most_nodes + 1;

struct Rule {
    int mode;
    NodeSet nodes;
};

// For a split it is the nearest thing.
Rule rule_of(const Placement &placement) {
    const NodeSet nodes = placement.nodes.as_set();
    switch (placement.policy) {
        case Policy::bind:
            return {MPOL_BIND, nodes};
        case Policy::preferred:
            return {placement.nodes.count == 1 ? int{MPOL_PREFERRED} : preferred_many, nodes};
        case Policy::local:
            return {MPOL_LOCAL, {}};
        default:
            return {MPOL_INTERLEAVE, nodes};
    }
}

int bind(uintptr_t base, size_t size, const Rule &rule) {
    const long result = syscall(SYS_mbind, base, size, long{rule.mode}, rule.nodes.words.data(),
                                mask_bits, long{MPOL_MF_MOVE});
    return result == 0 ? 0 : errno;
}

bool set_for_thread(int mode, const NodeSet &nodes) {
    return syscall(SYS_set_mempolicy, long{mode}, nodes.words.data(), mask_bits) == 0;
}

}  // namespace

Placement::Stripe Placement::stripe_at(uintptr_t address) const {
    const size_t cycle_bytes =
        std::accumulate(weights.begin(), weights.end(), size_t{0}) * stripe_bytes;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a split has weights, and none is 0.
    uintptr_t end = address - address % cycle_bytes;
    size_t at = 0;
    while ((end += weights.values[at] * stripe_bytes) <= address) ++at;
    return {nodes.values[at], end};
}

int Placement::apply(void *base, size_t size) const {
    auto address = reinterpret_cast<uintptr_t>(base);
    if (policy != Policy::split) return bind(address, size, rule_of(*this));
    for (const uintptr_t end = address + size; address < end;) {
        const Stripe stripe = stripe_at(address);
        Rule rule{MPOL_BIND, {}};
        rule.nodes.add(stripe.node);
        if (const int error = bind(address, std::min(stripe.end, end) - address, rule))
            return error;
        address = stripe.end;
    }
    return 0;
}

size_t Placement::available_bytes() const {
    size_t bytes = 0;
    for (const unsigned node : nodes) {
        std::array<char, 4096> text{};
        (void)std::snprintf(text.data(), text.size(), "/sys/devices/system/node/node%u/meminfo",
                            node);
        const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
        if (file < 0) return SIZE_MAX;
        const ssize_t length = read(file, text.data(), text.size() - 1);
        close(file);
        if (length <= 0) return SIZE_MAX;
        for (const char *field : {"MemFree:", "Active(file):", "Inactive(file):"}) {
            if (const char *found = std::strstr(text.data(), field))
                bytes += std::strtoull(found + std::strlen(field), nullptr, 10) << 10;
        }
    }
    return bytes;
}

ThreadPlacement::ThreadPlacement(const Placement &placement) {
    const Rule rule = rule_of(placement);
    is_set_ = syscall(SYS_get_mempolicy, &mode_, nodes_.words.data(), mask_bits, 0L, 0L) == 0 &&
              set_for_thread(rule.mode, rule.nodes);
}

ThreadPlacement::~ThreadPlacement() {
    if (is_set_) set_for_thread(mode_, nodes_);
}

}  // namespace cistern::numa
