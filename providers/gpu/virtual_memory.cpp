// The virtual memory group.
#include <mutex>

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

cistern_status reserve_at(void *provider, void *base, size_t size) noexcept {
    Provider &self = Provider::from(provider);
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

// The caller holds the mappings' lock.
Result grant_access(Provider &self, void *address, size_t size) noexcept {
    const auto &peers = self.mappings().peers;
    Result result = self.driver().grant_access(address, size, self.device());
    for (size_t peer = 0; result && peers.any() && peer < peers.size(); ++peer) {
        if (peers[peer]) result = self.driver().grant_access(address, size, static_cast<int>(peer));
    }
    return result;
}

cistern_status map(void *provider, void *address, cistern_page page, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    Driver &driver = self.driver();
    auto *mapping = kit::create<Mappings::Mapping>(self.services(), address, size, nullptr);
    if (mapping == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status = self.run_on_device({needs_driver, "map a page of", size}, [&] {
        return driver.map(address, page, size).then([&] {
            const std::lock_guard lock{self.mappings().lock};
            const Result granted = grant_access(self, address, size);
            if (granted) self.mappings().add(mapping);
            if (!granted) self.insist([&] { return driver.unmap(address, size); });
            return granted;
        });
    });
    if (status != CISTERN_OK) kit::destroy(self.services(), mapping);
    return status;
}

cistern_status unmap(void *provider, void *address, cistern_page /*page*/, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({can_lapse, "unmap a page of", size}, [&] {
        const std::lock_guard lock{self.mappings().lock};
        const Result result = self.driver().unmap(address, size);
        if (result) kit::destroy(self.services(), self.mappings().remove(address));
        return result;
    });
}

}  // namespace

cistern_status reserve(void *provider, size_t size, void **base) noexcept {
    Provider &self = Provider::from(provider);
    return run_on_addresses(self, {takes_addresses, "reserve an address range of", size},
                            [&] { return self.driver().reserve(nullptr, size, *base); });
}

cistern_status unreserve(void *provider, void *base, size_t size) noexcept {
    Provider &self = Provider::from(provider);
    return run_on_addresses(self, {can_lapse, "give back an address range of", size},
                            [&] { return self.driver().unreserve(base, size); });
}

constinit const cistern_virtual_memory_ops virtual_memory_ops{
    sizeof virtual_memory_ops,
    reserve,
    unreserve,
    create_page,
    release_page,
    map,
    unmap,
    reserve_at,
};

}  // namespace cistern::gpu
