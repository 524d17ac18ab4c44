// How large the host's pages are, and whether they are made at once and kept in RAM.
#pragma once

#include <cistern/plugin/provider.h>

#include <cstdint>

namespace cistern::os {

struct Paging {
    enum class Huge : uint8_t { system, never, transparent, reserved };

    // From the keys. It refuses what this kernel would silently not do.
    cistern_status read(const cistern_services &services, const cistern_options *options,
                        bool is_shared);

    // The flags for an anonymous mapping.
    [[nodiscard]] int map_flags() const;

    // For memory that has just been mapped, or handed out.
    cistern_status apply(void *provider, void *address, size_t size) const;
    // For memory that stays mapped.
    void undo(void *address, size_t size) const;

    Huge huge = Huge::system;
    size_t page_bytes = 0;  // in which memory really comes and goes
    bool prefaults = false;
    bool locks = false;
};

}  // namespace cistern::os
