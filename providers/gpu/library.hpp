// Finding a vendor's functions.
#pragma once

#include <memory>

#include "providers/gpu/driver.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu {

// The one library that a table came from. It is let go of unless it is pinned.
class Library {
public:
    // Fills the table from the caller's own, else from the library that the spec names, else from
    // the first complete one that is global, loaded or can be opened.
    cistern_status find(const Vendor &vendor, const cistern_provider_args &args,
                        Table table) noexcept;

    // A driver that has been started cannot be unloaded safely, even once its provider has gone.
    void pin() noexcept { static_cast<void>(handle_.release()); }

    [[nodiscard]] cistern_driver_route route() const noexcept { return route_; }
    [[nodiscard]] const char *path() const noexcept { return path_.data(); }
    // For messages.
    [[nodiscard]] const char *title() const noexcept {
        return route_ == CISTERN_ROUTE_INJECTED ? "the injected table" : path();
    }

private:
    struct Closer {
        void operator()(void *handle) const noexcept { system::close_library(handle); }
    };
    using Handle = std::unique_ptr<void, Closer>;
    class Search;

    Handle handle_;
    cistern_driver_route route_ = CISTERN_ROUTE_NONE;
    system::Path path_{};
};

}  // namespace cistern::gpu
