// Sharing allocations as dma-bufs. Unlike an IPC handle, whose bytes are each driver's own, that is
// specified. Who closes a descriptor is not, and drivers differ, so both sides find out.
#include <sys/stat.h>
#include <unistd.h>

#include "providers/gpu/level_zero/driver.hpp"
#include "providers/gpu/system.hpp"
#include "src/support/immovable.hpp"

namespace cistern::gpu::level_zero {
namespace {

constexpr Result no_descriptor =
    because(Outcome::out_of_memory, "no descriptor is free; raise ulimit -n");

// A copy of a descriptor for a driver that may close it: at once, at the free, or never.
class Lent : support::Immovable {
public:
    // The kernel hands out the lowest number first, so a high one is slow to name another file.
    explicit Lent(int original) noexcept
        : number_{system::duplicate_descriptor(original, original + 32)} {
        if (number_ < 0) number_ = system::duplicate_descriptor(original, 0);
        fstat(original, &file_);
    }

    ~Lent() {
        forget_if_closed();
        if (number_ >= 0) ::close(number_);
    }

    [[nodiscard]] int number() const noexcept { return number_; }

    void forget_if_closed() noexcept {
        struct stat now {};
        if (number_ >= 0 &&
            (fstat(number_, &now) != 0 || now.st_dev != file_.st_dev || now.st_ino != file_.st_ino))
            number_ = -1;
    }

private:
    int number_;
    struct stat file_ {};
};

}  // namespace

struct ZeDriver::Import {
    explicit Import(int descriptor) noexcept : file{descriptor} {}

    Lent file;
    void *base = nullptr;
    Import *next = nullptr;
};

// That of the whole GPU, whose sub-devices reach each other's memory.
Result ZeDriver::device_uuid(int device, Uuid &uuid) noexcept {
    DeviceProperties properties;
    CISTERN_GPU_TRY(zeDeviceGetProperties(gpus_[device].device, &properties));
    return set(uuid, properties.uuid);
}

Result ZeDriver::find_allocation(void *ptr, void *&base, size_t &size) noexcept {
    return zeMemGetAddressRange(context_, ptr, &base, &size);
}

Result ZeDriver::ask_for_descriptor(void *base, int &descriptor) noexcept {
    ExportFile file;
    AllocationProperties properties{.next = &file};
    CISTERN_GPU_TRY(zeMemGetAllocProperties(context_, base, &properties, nullptr));
    if (file.descriptor < 0) return because(Outcome::unsupported, "the driver gave no descriptor");
    return set(descriptor, file.descriptor);
}

// A driver that gives the same number twice keeps that descriptor, and closes it at the free. Until
// that is known, neither answer can be closed, so a failure in between is tried again.
Result ZeDriver::export_allocation(void *base, cistern_ticket &ticket) noexcept {
    int given = -1;
    CISTERN_GPU_TRY(ask_for_descriptor(base, given));
    if (owner_of_exports_ == Owner::unknown) {
        int again = -1;
        if (!ask_for_descriptor(base, again)) CISTERN_GPU_TRY(ask_for_descriptor(base, again));
        if (again != given) ::close(again);
        owner_of_exports_ = again == given ? Owner::driver : Owner::caller;
    }
    ticket.descriptor = system::duplicate_descriptor(given, 0);
    if (owner_of_exports_ == Owner::caller) ::close(given);
    return ticket.descriptor < 0 ? no_descriptor : Result{};
}

Result ZeDriver::open_allocation(const cistern_ticket &ticket, void *&base) noexcept {
    auto *import = kit::create<Import>(*services_, ticket.descriptor);
    if (import == nullptr) return no_bookkeeping;
    const RelaxedLimits relaxed{.flags = relax_largest_size};
    const ImportFile file{.next = ticket.size > largest_allocation_bytes_ ? &relaxed : nullptr,
                          .descriptor = import->file.number()};
    const DeviceDescriptor descriptor{.next = &file};
    Result result = file.descriptor < 0 ? no_descriptor
                                        : zeMemAllocDevice(context_, &descriptor, ticket.size,
                                                           alignment_bytes, device_, &import->base);
    import->file.forget_if_closed();
    if (result) result = adopt(CISTERN_MEMORY_DEVICE, import->base, ticket.size);
    if (!result) {
        kit::destroy(*services_, import);
        return result;
    }
    const std::lock_guard lock{allocations_.lock};
    import->next = std::exchange(imports_, import);
    return set(base, import->base);
}

// The list lets go first, since the driver may hand the addresses out again at once.
Result ZeDriver::close_allocation(void *base) noexcept {
    std::unique_lock lock{allocations_.lock};
    Import **link = &imports_;
    while (*link != nullptr && (*link)->base != base) link = &(*link)->next;
    if (*link == nullptr) return because(Outcome::invalid, "that is no import");
    Import *import = std::exchange(*link, (*link)->next);
    lock.unlock();
    const Result result = release(base, 0);
    if (result) {
        kit::destroy(*services_, import);
    } else {
        lock.lock();
        import->next = std::exchange(imports_, import);
    }
    return result;
}

Result ZeDriver::export_dma_buf(void *ptr, size_t /*size*/, cistern_ticket &ticket) noexcept {
    return export_around(ptr, ticket);
}

}  // namespace cistern::gpu::level_zero
