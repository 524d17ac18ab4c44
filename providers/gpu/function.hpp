// One entry of a vendor's table of functions.
#pragma once

#include <array>
#include <cstdio>
#include <cstring>
#include <span>
#include <type_traits>

#include "providers/gpu/result.hpp"

namespace cistern::gpu {

// What cannot work without a function.
enum class Need {
    always,
    pinned_memory,
    managed_memory,
    virtual_memory,
    streams,
    transfers,
    classification,
    hints,
    registration,
    peers,
    captures,
    sharing,
    page_sharing,
    dma_buf,
    nothing,  // there is a slower way
};

struct Entry {
    const char *name;
    Need need;
    void (*address)() = nullptr;
    const Entry *substitute = nullptr;  // another generation of it, which serves as well

    [[nodiscard]] bool is_present() const noexcept { return address != nullptr; }
};

using Table = std::span<Entry *const>;

inline bool is_missing(const Entry &entry, Need need) noexcept {
    return entry.need == need && !entry.is_present() &&
           (entry.substitute == nullptr || !entry.substitute->is_present());
}

// The name of a function that is missing for this need, or null.
inline const char *first_missing(Table table, Need need) noexcept {
    for (const Entry *entry : table) {
        if (is_missing(*entry, need)) return entry->name;
    }
    return nullptr;
}

// The names of those that are such, between commas.
template <typename IsSuch>
auto names_of(Table table, IsSuch is_such) noexcept {
    std::array<char, 768> names{};
    for (const Entry *entry : table) {
        if (!is_such(*entry)) continue;
        const size_t used = std::strlen(names.data());
        (void)std::snprintf(names.data() + used, names.size() - used, "%s%s", used == 0 ? "" : ", ",
                            entry->name);
    }
    return names;
}

inline auto all_missing(Table table, Need need) noexcept {
    return names_of(table, [need](const Entry &entry) { return is_missing(entry, need); });
}

// Translate turns the vendor's status into an Outcome. A missing function is unsupported.
template <auto Translate, typename Signature>
struct Function;

template <auto Translate, typename Status, typename... Parameters>
struct Function<Translate, Status(Parameters...)> : Entry {
    Result operator()(Parameters... arguments) const noexcept {
        if (address == nullptr) return {Outcome::unsupported, 0, name};
        const Status status = reinterpret_cast<Status (*)(Parameters...)>(address)(arguments...);
        return {Translate(status), static_cast<int>(status), name};
    }
};

// Calls get(&value, arguments...), and stores the value as the shared layer's type.
template <typename Value, typename Out, typename Get, typename... Arguments>
Result fetch(Out &out, const Get &get, Arguments... arguments) noexcept {
    Value value{};
    CISTERN_GPU_TRY(get(&value, arguments...));
    if constexpr (std::is_pointer_v<Value> != std::is_pointer_v<Out>) {
        out = reinterpret_cast<Out>(value);
    } else {
        out = value;
    }
    return {};
}

}  // namespace cistern::gpu

// The members of a vendor's table, which points into its object and so is never copied. LIST is the
// vendor's list of X(what needs it, exported name, parameters), and Status and outcome_of its own.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CISTERN_TABLE_MEMBER(need, name, parameters) \
    Function<outcome_of, Status parameters> name{{#name, Need::need}};
#define CISTERN_TABLE_NAME(need, name, parameters) #name,
#define CISTERN_TABLE_ADDRESS(need, name, parameters) &name,
#define CISTERN_TABLE(LIST)                                                      \
    LIST(CISTERN_TABLE_MEMBER)                                                   \
    static constexpr size_t entry_count = std::size({LIST(CISTERN_TABLE_NAME)}); \
    const std::array<Entry *, entry_count> entries {                             \
        LIST(CISTERN_TABLE_ADDRESS)                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)
