// The call that a hook has in hand, and the vendors' own functions.
#pragma once

#include <cistern/provider.h>

#include <atomic>
#include <memory>
#include <vector>

#include "src/run/common/keys.hpp"
#include "src/run/common/symbols.hpp"
#include "src/support/immovable.hpp"

namespace cistern::run {

// The program may call the driver while it exits, so these are never destroyed. Making one may call
// the loader, whose lock another caller may hold, so that caller makes its own and waits for
// nobody.
template <typename Object>
Object &the() {
    static constinit std::atomic<Object *> first{nullptr};
    if (Object *object = first) [[likely]]
        return *object;
    auto made = std::make_unique<Object>();
    Object *other = nullptr;
    return first.compare_exchange_strong(other, made.get()) ? *made.release() : *other;
}

const Keys &keys();

// Makes the program's call, as it was made.
Word pass_on();
// The same; but if there is no room, it makes some and tries again.
Word pass_on_with_room();
Symbol symbol_in_hand();

inline const SymbolFacts &facts_of(Symbol symbol) {
    return symbol_facts[static_cast<size_t>(symbol)];
}

template <typename Status>
Status driver_says() {
    return static_cast<Status>(pass_on());
}

// While it lasts, what this thread calls of a driver, or the driver of itself, meets no hook.
class Inside : support::Immovable {
public:
    Inside();
    ~Inside();

private:
    bool was_inside_;
};

// At the program's first use of a GPU. Later calls do nothing.
void start_server();

// In a forked child, once the parent has used a GPU.
void leave_all_to_driver();

// On standard error, unless the text has been shown before.
void complain(const std::string &text);

// Each hook has its function's own parameters.
class Hooks {
public:
    template <typename Function>
    void set(std::initializer_list<Symbol> symbols, Function *hook, bool is_a_free = false) {
        for (const Symbol symbol : symbols)
            entries[static_cast<size_t>(symbol)] = {reinterpret_cast<void *>(hook), is_a_free};
    }

    // A callback of the program's may free a block while an allocation is in hand.
    template <typename Function>
    void set_free(std::initializer_list<Symbol> symbols, Function *hook) {
        set(symbols, hook, true);
    }

    struct Entry {
        void *hook;
        bool is_a_free;
    };
    std::array<Entry, symbol_count> entries{};
};

// In words; empty unless the program has taken some that no pool gives.
std::string unpooled_memory();

// HIP keeps an error for the program to ask for, even if the call then succeeds.
void forget_hip_error();

void add_cuda_hooks(Hooks &hooks);
void add_cuda_pointer_hooks(Hooks &hooks);
void add_hip_hooks(Hooks &hooks);
void add_level_zero_hooks(Hooks &hooks);
void add_umf_hooks(Hooks &hooks);
void add_unpooled_hooks(Hooks &hooks);

// The base of a vendor's functions, which CISTERN_RUN_MEMBER declares from a provider's list.
template <Vendor vendor>
struct Originals {
    template <typename Function>
    Function *find(const char *name) {
        void *address = cistern_run_find(vendor, name);
        if (address != nullptr) table.push_back({name, reinterpret_cast<void (*)()>(address)});
        return reinterpret_cast<Function *>(address);
    }

    // A later entry of an ops table takes an earlier one's place.
    template <typename Function>
    void substitute(const char *name, Function *function) {
        table.push_back({name, reinterpret_cast<void (*)()>(function)});
    }

    std::vector<cistern_symbol> table;
};

}  // namespace cistern::run

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CISTERN_RUN_MEMBER(need, name, parameters) \
    Status(*name) parameters = find<Status parameters>(#name);
// NOLINTEND(bugprone-macro-parentheses)
