// The virtual memory group.
#include "providers/gpu/ops.hpp"
#include "providers/gpu/peers.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

// Addresses alone are no reason to create a context.
template <typename Body>
cistern_status run_on_addresses(Provider &self, const Action &action, Body body) noexcept {
    return self.run_despite_reset(
        action, [&] { return self.relaxed([&] { return self.in_context_if_asked(body); }); });
}

cistern_status reserve_at(Provider &self, void *base, size_t size) noexcept {
    void *given = nullptr;
    const cistern_status status =
        run_on_addresses(self, {takes_addresses, "reserve an address range of", size}, [&] {
            const Result result = self.driver().reserve(base, size, given);
            if (result && given != base)
                self.insist([&] { return self.driver().unreserve(given, size); });
            return result;
        });
    if (status != CISTERN_OK || given == base) return status;
    return self.services().fail(
        CISTERN_BUSY,
        "some of the %s at %p are in use in this process, or the %s driver will not give them",
        kit::SizeText{size}.c_str(), base, self.vendor().title);
}

cistern_status create_page(Provider &self, size_t size, cistern_page *page) noexcept {
    return self.run_on_device({takes_memory, "create a page of", size},
                              [&] { return self.driver().create_page(size, *page); });
}

cistern_status release_page(Provider &self, cistern_page page, size_t size) noexcept {
    return self.run_on_pages({can_lapse, "release a page of", size},
                             [&] { return self.driver().release_page(page); });
}

cistern_status map(Provider &self, void *address, cistern_page page, size_t size) noexcept {
    return self.run_on_device({needs_driver, "map a page of", size},
                              [&] { return map_for_all(self, address, page, size); });
}

cistern_status unmap(Provider &self, void *address, cistern_page /*page*/, size_t size) noexcept {
    return unmap_for_all(self, address, size);
}

}  // namespace

cistern_status reserve(Provider &self, size_t size, void **base) noexcept {
    return run_on_addresses(self, {takes_addresses, "reserve an address range of", size},
                            [&] { return self.driver().reserve(nullptr, size, *base); });
}

cistern_status unreserve(Provider &self, void *base, size_t size) noexcept {
    return run_on_addresses(self, {can_lapse, "give back an address range of", size},
                            [&] { return self.driver().unreserve(base, size); });
}

const char *why_plain(Provider &self) noexcept {
    return self.driver().why_plain(self.services(), self.is_shareable() || self.device_count() > 1);
}

cistern_status check_suspend(Provider &self) noexcept {
    const char *obstacle = self.driver().why_pages_must_stay();
    return obstacle == nullptr ? CISTERN_OK : self.services().fail(CISTERN_BUSY, "%s", obstacle);
}

constinit const cistern_virtual_memory_ops virtual_memory_ops{
    sizeof virtual_memory_ops, op<reserve>, op<unreserve>, op<create_page>,
    op<release_page>,          op<map>,     op<unmap>,     op<reserve_at>,
};

}  // namespace cistern::gpu
