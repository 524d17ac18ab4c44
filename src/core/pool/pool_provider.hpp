#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

// A pool's provider. Those that it had on other devices are kept: its addresses and its user's
// streams are theirs, and another thread may be looking at one.
class PoolProvider {
public:
    [[nodiscard]] cistern_provider *get() const { return current_.load(std::memory_order_acquire); }
    cistern_provider *operator->() const { return get(); }
    cistern_provider &operator*() const { return *get(); }

    [[nodiscard]] const std::vector<ProviderReference> &all() const { return all_; }
    cistern_provider &keep(ProviderReference provider) {
        return *all_.emplace_back(std::move(provider));
    }
    // It must be one that is kept.
    void use(cistern_provider &provider) {
        current_ = &provider;
        info_ = provider.info;
    }

    // The copy that the pool's ops see, which stays in its place.
    [[nodiscard]] const cistern_provider_info &info() const { return info_; }

    void reset() {
        current_ = nullptr;
        all_.clear();
    }

private:
    std::atomic<cistern_provider *> current_{nullptr};
    std::vector<ProviderReference> all_;
    cistern_provider_info info_{};
};

}  // namespace cistern::core
