// How large the host's pages are, and whether they are made at once and kept in RAM.
#pragma once

#include <cistern/plugin/provider.h>

#include <cistern/plugin/kit.hpp>
#include <cstdint>

namespace cistern::os {

size_t system_page_bytes();

struct Paging {
    // In the order of the key's choices.
    enum class Huge : uint8_t { system, never, transparent, reserved };

    // From the keys. It refuses what this kernel would silently not do.
    cistern_status read(const cistern_services &services, const cistern_options *options,
                        bool is_shared);

    // Sets page_bytes for the kind of huge pages that is wanted.
    cistern_status find_huge_pages(const cistern_services &services);

    // Writes to every page, and keeps what a file has in them.
    static void touch(void *address, size_t size);

    // For memory that has just been mapped, or handed out.
    cistern_status apply(const cistern_services &services, void *address, size_t size) const;
    // For memory that stays mapped.
    void undo(void *address, size_t size) const;

    Huge huge = Huge::system;
    size_t page_bytes = 0;  // in which memory really comes and goes
    bool prefaults = false;
    bool locks = false;
};

}  // namespace cistern::os
