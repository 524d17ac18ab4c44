// The virtual memory group.
#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

// Addresses alone are no reason to create a context.
template <typename Body>
cistern_status run_on_addresses(Provider &self, const Action &action, Body body) noexcept {
    return self.run(action,
                    [&] { return self.relaxed([&] { return self.in_context_if_asked(body); }); });
}

cistern_status reserve(void *provider, size_t size, void **base) noexcept {
    Provider &self = Provider::from(provider);
    return run_on_addresses(self, {takes_addresses, "reserve an address range of", size},
                            [&] { return self.driver().reserve(size, *base); });
}

cistern_status unreserve(void *provider, void *base, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return run_on_addresses(self, {can_lapse, "give back an address range of", size},
                            [&] { return self.driver().unreserve(base, size); });
}

cistern_status create_page(void *provider, size_t size, cistern_page *page) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({takes_memory, "create a page of", size},
                              [&] { return self.driver().create_page(size, *page); });
}

cistern_status release_page(void *provider, cistern_page page, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({can_lapse, "release a page of", size},
                              [&] { return self.driver().release_page(page); });
}

cistern_status map(void *provider, void *address, cistern_page page, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    Driver &driver = self.driver();
    return self.run_on_device({needs_driver, "map a page of", size}, [&] {
        return driver.map(address, page, size).then([&] {
            const Result granted = driver.grant_access(address, size);
            if (!granted) self.insist([&] { return driver.unmap(address, size); });
            return granted;
        });
    });
}

cistern_status unmap(void *provider, void *address, cistern_page /*page*/, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({can_lapse, "unmap a page of", size},
                              [&] { return self.driver().unmap(address, size); });
}

}  // namespace

constinit const cistern_virtual_memory_ops virtual_memory_ops{
    sizeof virtual_memory_ops, reserve, unreserve, create_page, release_page, map, unmap,
};

}  // namespace cistern::gpu
