// The groups that let device memory out of the process, and into it.
#include <algorithm>

#include "providers/gpu/ops.hpp"
#include "providers/gpu/peers.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

void describe_sharing(Provider &self, cistern_sharing_info *info) noexcept {
    const cistern_sharing_info &own = self.vendor().sharing;
    std::ranges::copy(own.family, info->family);
    info->flags = own.flags;
}

cistern_status identify_device(Provider &self, unsigned char *uuid) noexcept {
    Uuid own{};
    const cistern_status status = self.run({needs_driver, "identify the device"}, [&] {
        return self.driver().device_uuid(self.device(), own);
    });
    std::ranges::copy(own, uuid);
    return status;
}

// Each process numbers the devices in its own way.
cistern_status find_device(Provider &self, const unsigned char *uuid, int32_t *device) noexcept {
    int found = -1;
    bool can_reach = true;
    const cistern_status status = self.run({needs_driver, "find the exporter's device"}, [&] {
        for (int step = 0; step < self.device_count() && found < 0; ++step) {
            const int number = (self.device() + step) % self.device_count();
            Uuid other{};
            CISTERN_GPU_TRY(self.driver().device_uuid(number, other));
            if (std::equal(other.begin(), other.end(), uuid)) found = number;
        }
        if (found < 0 || found == self.device()) return Result{};
        return self.driver().can_reach(self.device(), found, can_reach);
    });
    if (status != CISTERN_OK) return status;
    const Vendor &vendor = self.vendor();
    if (found < 0) {
        return self.services().fail(
            CISTERN_UNSUPPORTED,
            "the memory is on a device that this process does not see, whose UUID starts with "
            "%02x%02x%02x%02x; check that %s does not hide it",
            uuid[0], uuid[1], uuid[2], uuid[3], vendor.visibility_variable);
    }
    if (!can_reach) {
        return self.services().fail(
            CISTERN_UNSUPPORTED,
            "%s device %d has no direct path to the memory of device %d; open "
            "the handle with a pool on that one",
            vendor.title, self.device(), found);
    }
    *device = found;
    return CISTERN_OK;
}

// Drivers export whole allocations, and a stacked provider may give out parts of one.
cistern_status export_segment(Provider &self, void *ptr, size_t size,
                              cistern_ticket *ticket) noexcept {
    return self.run_on_device({needs_driver, "export", size},
                              [&] { return self.driver().export_around(ptr, *ticket); });
}

cistern_status open_segment(Provider &self, const cistern_ticket *ticket, void **base) noexcept {
    return self.run_on_device({needs_driver, "import", ticket->size},
                              [&] { return self.driver().open_allocation(*ticket, *base); });
}

cistern_status close_segment(Provider &self, void *base, size_t size) noexcept {
    return self.run_on_device({can_lapse, "close an import of", size},
                              [&] { return self.driver().close_allocation(base); });
}

cistern_status export_page(Provider &self, cistern_page page, cistern_ticket *ticket) noexcept {
    return self.run_on_device({needs_driver, "export a page of", ticket->size},
                              [&] { return self.driver().export_page(page, ticket->descriptor); });
}

// The mapping keeps the memory, so the page's handle is let go of at once.
cistern_status map_import(Provider &self, void *address, const cistern_ticket *ticket) noexcept {
    Driver &driver = self.driver();
    const size_t size = ticket->size;
    return self.run_on_device({needs_driver, "import a page of", size}, [&] {
        cistern_page page = 0;
        CISTERN_GPU_TRY(driver.import_page(ticket->descriptor, page));
        const Result result = map_for_all(self, address, page, size);
        self.insist([&] { return driver.release_page(page); });
        return result;
    });
}

cistern_status export_dma_buf(Provider &self, void *ptr, size_t size,
                              cistern_ticket *ticket) noexcept {
    return self.run_on_device({needs_driver, "make a dma-buf of", size}, [&] {
        // The range is a whole region, so what the driver calls invalid it merely cannot do.
        const Result result = self.driver().export_dma_buf(ptr, size, *ticket);
        return result.recast(Outcome::invalid, Outcome::declined);
    });
}

}  // namespace

constinit const cistern_sharing_ops sharing_ops{
    sizeof sharing_ops, op<describe_sharing>, op<identify_device>, op<find_device>,
    op<export_segment>, op<open_segment>,     op<close_segment>,
};
constinit const cistern_page_sharing_ops page_sharing_ops{
    sizeof page_sharing_ops, op<export_page>, op<reserve>,
    op<unreserve>,           op<map_import>,  op<unmap_for_all>,
};
constinit const cistern_dma_buf_ops dma_buf_ops{sizeof dma_buf_ops, op<export_dma_buf>};

}  // namespace cistern::gpu
