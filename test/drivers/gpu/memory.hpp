// Plain allocations, registered host memory, reservations, physical pages and their mappings.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "test/drivers/control.hpp"
#include "test/drivers/gpu/contents.hpp"
#include "test/drivers/gpu/hint_map.hpp"
#include "test/drivers/gpu/scheduler.hpp"

namespace cistern::simulated {

enum class Kind { device, pinned, managed };

struct Placement {
    Kind kind;
    int device;
};

// A legacy IPC handle. It names a descriptor in the exporter, in place of a driver's own means.
struct LegacyHandle {
    int process;
    int descriptor;
    uint64_t inode;
};

// The entry whose addresses hold this one, or the end.
template <typename Map>
auto holding(Map &map, uintptr_t address) {
    auto entry = map.upper_bound(address);
    if (entry == map.begin()) return map.end();
    --entry;
    return address - entry->first < entry->second.size ? entry : map.end();
}

inline uint8_t *host_bytes(uintptr_t address) {
    return reinterpret_cast<uint8_t *>(address);
}

class Memory {
public:
    // All that vendors promise. Handing out exactly this shows code that counts on more.
    static constexpr size_t least_alignment = 256;

    Memory(const Profile &profile, Violations &violations, const Scheduler &scheduler);

    uintptr_t allocate(Placement placement, size_t size, Handle context, bool is_exportable = true,
                       size_t alignment = least_alignment);
    // A pinned allocation goes back by a call of its own.
    void free(uintptr_t address, bool pinned);
    // Frees the context's plain allocations, and returns how many of them were observed.
    size_t abandon(Handle context);

    void pin(Span span, int device, Handle context);
    void unpin(uintptr_t address);

    // Refuses a span that is not inside one managed allocation.
    std::shared_ptr<HintMap> hints_for(Span span);
    [[nodiscard]] Hints hints_at(uintptr_t address) const;

    void enable_peer(int accessor, int owner);
    void forget_peers_of(int device);
    [[nodiscard]] bool reaches(int device, uintptr_t address) const;
    // Whether the device has access to each mapping in the span.
    bool is_granted(Span span, int device);

    uintptr_t reserve(size_t size, size_t alignment, uintptr_t hint);
    void unreserve(Span span);
    uint64_t create_page(int device, size_t size, bool rdma, bool is_exportable = false);
    void release_page(uint64_t page);
    void map(Span span, uint64_t page);
    void grant_access(Span span, int device);
    void unmap(Span span);

    // sharing.cpp. A descriptor that is returned is the caller's, and one that is given stays so.

    [[nodiscard]] std::array<unsigned char, 16> uuid_of(int device) const;
    Span allocation_around(uintptr_t address);
    int export_page(uint64_t page);
    uint64_t import_page(int descriptor);
    int export_allocation(uintptr_t base);
    uintptr_t import_allocation(int descriptor, int device, Handle context);
    LegacyHandle legacy_handle(uintptr_t base);
    // With is_counted, opening again in one context gives the same address.
    uintptr_t open_legacy(LegacyHandle handle, int device, Handle context, bool is_counted);
    void close_import(uintptr_t base);
    // For an allocation that is not expected back.
    void stop_counting(uintptr_t base) { regions_.at(base).owner.observed = false; }
    // The file holds no data, only the size.
    int export_dma_buf(Span span);

    // Nothing for plain host memory.
    [[nodiscard]] std::optional<Placement> classify(uintptr_t address) const;
    // Whether the span is the driver's. One that is so only in part, or is not mapped, is refused.
    bool check_span(Span span);
    // The span is the driver's. If it has gone since it was checked, that is a violation.
    void read(Span span, uint8_t *dst);
    void write(Span span, const uint8_t *src);

    [[nodiscard]] size_t free_bytes(int device) const;
    void count(Resources &resources) const;

private:
    // Addresses from the system, or from the top of the address space.
    struct Unmapper {
        size_t size;
        std::map<uintptr_t, size_t> *top;
        void operator()(void *base) const;
    };
    using Addresses = std::unique_ptr<void, Unmapper>;

    // It lives until it is released and no longer mapped.
    struct Page {
        int device;
        size_t size;
        bool rdma = false;
        Owner owner{};
        Contents contents{};
        bool is_exportable = false;
        uint64_t inode = 0;           // of its file, once it is exported or imported
        std::shared_ptr<int> file{};  // where it was made
    };

    enum class Origin { allocation, registration, mapping, import };

    struct Region {
        Origin origin;
        size_t size;
        Placement placement;
        Owner owner;
        std::shared_ptr<Page> page{};      // null where the host can touch the memory
        Addresses addresses{};             // an allocation's
        std::set<int> granted{};           // the devices with access to a mapping
        std::shared_ptr<HintMap> hints{};  // managed memory's
        size_t opens = 1;                  // an import's
    };

    struct Reservation {
        size_t size;
        Addresses addresses;
        Owner owner{};
    };

    Addresses take_addresses(size_t size, bool host_accessible, uintptr_t hint = 0);
    Addresses take_top_addresses(size_t size, uintptr_t hint);
    std::shared_ptr<Page> take_page(int device, size_t size);
    int file_of(const std::shared_ptr<Page> &page);
    std::shared_ptr<Page> page_in(int descriptor);
    Region &exportable_allocation(uintptr_t base);
    void require_virtual_memory(Span span);
    std::vector<uintptr_t> whole_mappings(Span span);
    void remove(uintptr_t address);
    template <typename Visit>
    bool for_each_part(Span span, Visit visit);

    const Profile &profile_;
    Violations &violations_;
    const Scheduler &scheduler_;
    std::vector<size_t> used_bytes_;  // by device; pages give theirs back, so it outlives them
    std::map<uintptr_t, size_t> top_addresses_;  // the sizes of those that are taken
    std::map<uintptr_t, Reservation> reservations_;
    std::map<uintptr_t, Region> regions_;
    std::map<uint64_t, std::shared_ptr<Page>> pages_;
    std::map<uint64_t, std::weak_ptr<Page>> by_inode_;
    std::set<std::pair<int, int>> peers_;  // accessor and owner
    uint64_t last_page_ = 0;
};

}  // namespace cistern::simulated
