#include "src/run/hooks/dispatch.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

#include "src/run/hooks/gate.hpp"
#include "src/run/hooks/neighbours.hpp"

namespace cistern::run {
namespace {

struct Call {
    Symbol symbol;
    void *original;
    const Words &words;
};

constinit thread_local const Call *call_in_hand = nullptr;
constinit thread_local bool is_inside = false;
constinit bool is_forked = false;

unsigned out_of_memory(Vendor vendor) {
    constexpr std::array<unsigned, 4> statuses{2, 2, 0x70000003, 1};
    return statuses.at(static_cast<size_t>(vendor));
}

struct AllHooks : Hooks {
    AllHooks() {
        // A pool will ask for this. Once the driver has started threads, it takes over 10 ms.
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
        for (const auto add : {add_cuda_hooks, add_cuda_pointer_hooks, add_hip_hooks,
                               add_level_zero_hooks, add_umf_hooks, add_unpooled_hooks})
            add(*this);
    }
};

struct InheritedKeys : Keys {
    InheritedKeys() : Keys{text()} {}

    static const char *text() {
        const char *value = secure_getenv(keys_variable);
        return value == nullptr ? "" : value;
    }
};

}  // namespace

const Keys &keys() {
    return the<InheritedKeys>();
}

Word pass_on() {
    return call_with(call_in_hand->original, call_in_hand->words);
}

Word pass_on_with_room() {
    const unsigned full = out_of_memory(facts_of(symbol_in_hand()).vendor);
    Word status = pass_on();
    for (const auto make_room : {trim_own_pools, trim_other_programs}) {
        if (static_cast<unsigned>(status) != full || !make_room()) continue;
        if (facts_of(symbol_in_hand()).vendor == Vendor::hip) forget_hip_error();
        status = pass_on();
    }
    return status;
}

Symbol symbol_in_hand() {
    return call_in_hand->symbol;
}

Inside::Inside() : was_inside_{std::exchange(is_inside, true)} {}

Inside::~Inside() {
    is_inside = was_inside_;
}

void leave_all_to_driver() {
    is_forked = true;
}

void complain(const std::string &text) {
    struct Shown {
        std::mutex mutex;
        std::set<std::string> texts;
    };
    constexpr size_t most = 4;
    auto &shown = the<Shown>();
    const std::lock_guard lock{shown.mutex};
    if (shown.texts.size() < most && shown.texts.insert(text).second)
        (void)dprintf(STDERR_FILENO, "cistern: %s\n", text.c_str());
}

Word cistern_run_dispatch(Symbol symbol, void *original, const Words &words) {
    const auto [hook, is_a_free] = the<AllHooks>().entries[static_cast<size_t>(symbol)];
    const bool is_nested = is_inside;
    if (is_forked || (is_nested && !is_a_free)) return call_with(original, words);
    const Inside inside;
    const Call call{symbol, original, words};
    const Call *outer = std::exchange(call_in_hand, &call);
    Gate &gate = the<Gate>();
    if (!is_nested) gate.enter();
    Word status = 0;
    try {
        status = hook == nullptr ? pass_on_with_room() : call_with(hook, words);
    } catch (const std::exception &error) {
        (void)dprintf(STDERR_FILENO, "cistern: %s: %s\n", facts_of(symbol).name, error.what());
        status = out_of_memory(facts_of(symbol).vendor);
    }
    if (!is_nested) gate.leave();
    call_in_hand = outer;
    return status;
}

}  // namespace cistern::run
