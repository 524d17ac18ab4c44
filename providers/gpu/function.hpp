// One entry of a vendor's table of functions.
#pragma once

#include <span>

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
    nothing,  // there is a slower way
};

struct Entry {
    const char *name;
    Need need;
    void (*address)() = nullptr;
};

using Table = std::span<Entry *const>;

// The name of a function that is missing for this need, or null.
inline const char *first_missing(Table table, Need need) noexcept {
    for (const Entry *entry : table) {
        if (entry->need == need && entry->address == nullptr) return entry->name;
    }
    return nullptr;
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

}  // namespace cistern::gpu
