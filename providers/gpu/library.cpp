#include "providers/gpu/library.hpp"

#include <cstdio>
#include <cstring>

#include "providers/gpu/options.hpp"

namespace cistern::gpu {
namespace {

using namespace system;

// Under cistern run, a look-up gives a hook. A pool needs the driver behind it.
template <typename Address>
Address *past_hook(Address *address) noexcept {
    const auto original =
        reinterpret_cast<void *(*)(void *)>(find_global_symbol("cistern_run_original"));
    return original == nullptr
               ? address
               : reinterpret_cast<Address *>(original(reinterpret_cast<void *>(address)));
}

cistern_status inject(const cistern_provider_args &args, Table table) noexcept {
    const cistern_provider_setup &setup = *args.setup;
    for (size_t index = 0; index < setup.symbol_count; ++index) {
        const cistern_symbol &symbol = setup.symbols[index];
        if (symbol.name == nullptr) {
            return args.services->fail(CISTERN_INVALID_ARGUMENT,
                                       "entry %zu of the injected table has no name", index);
        }
        for (Entry *entry : table) {
            if (std::strcmp(entry->name, symbol.name) == 0)
                entry->address = past_hook(symbol.address);
        }
    }
    if (first_missing(table, Need::always) != nullptr) {
        return args.services->fail(CISTERN_INVALID_ARGUMENT,
                                   "the injected table lacks %s; add each under exactly that name",
                                   all_missing(table, Need::always).data());
    }
    // The handles are never closed, so the functions outlive the caller's own handle.
    for (const Entry *entry : table) {
        reopen_library_at(reinterpret_cast<void *>(entry->address));
    }
    take_loader_error();
    return CISTERN_OK;
}

}  // namespace

class Library::Search {
public:
    Search(Library &library, Table table) noexcept : library_(library), table_(table) {}
    Search(const Search &) = delete;
    ~Search() { take_loader_error(); }

    // A library that lacks a function cannot hide a complete one: that function leads past it.
    bool among_globals() noexcept {
        const void *rejected = nullptr;
        for (const Entry *entry : table_) {
            if (entry->need != Need::always) continue;
            const void *address = past_hook(find_global_symbol(entry->name));
            const void *owner = library_base_at(address);
            if (owner == nullptr || owner == rejected) continue;
            if (adopt(reopen_library_at(address), library_path_at(address).data(),
                      CISTERN_ROUTE_GLOBAL))
                return true;
            rejected = owner;
        }
        return false;
    }

    bool by_name(std::span<const char *const> names, bool may_load) noexcept {
        for (const char *name : names) {
            if (adopt(reopen_library(name), name, CISTERN_ROUTE_LOADED)) return true;
        }
        if (!may_load) {
            note(names.front(), " is not loaded, and load_driver is off");
            return false;
        }
        for (const char *name : names) {
            void *handle = open_library(name);
            if (handle == nullptr) note(take_loader_error(name).data());
            if (adopt(handle, name, CISTERN_ROUTE_OPENED)) return true;
        }
        return false;
    }

    [[nodiscard]] const char *obstacles() const noexcept { return obstacles_.data(); }

private:
    // A look-up by handle also searches the library's dependencies, whose functions do not count.
    bool adopt(void *opened, const char *name, cistern_driver_route route) noexcept {
        Handle handle{opened};
        if (handle == nullptr) return false;
        const void *first = past_hook(find_symbol(opened, table_.front()->name));
        const void *home = library_base_at(first);
        for (Entry *entry : table_) {
            void *address = past_hook(find_symbol(opened, entry->name));
            const bool own = library_base_at(address) == home;
            entry->address = own ? reinterpret_cast<void (*)()>(address) : nullptr;
        }
        if (const char *missing = first_missing(table_, Need::always)) {
            note(name, " lacks ", missing);
            return false;
        }
        library_.handle_ = std::move(handle);
        library_.route_ = route;
        library_.path_ = library_path_at(first);
        return true;
    }

    // Adds to the list of obstacles, unless it is there already.
    void note(const char *subject, const char *verb = "", const char *object = "") noexcept {
        Text text{};
        (void)std::snprintf(text.data(), text.size(), "%.400s%s%s", subject, verb, object);
        if (std::strstr(obstacles_.data(), text.data()) != nullptr) return;
        const size_t used = std::strlen(obstacles_.data());
        (void)std::snprintf(obstacles_.data() + used, obstacles_.size() - used, "%s%.400s%s%s",
                            used == 0 ? "" : "; ", subject, verb, object);
    }

    using Text = std::array<char, 512>;

    Library &library_;
    Table table_;
    Text obstacles_{};
};

cistern_status Library::find(const Vendor &vendor, const cistern_provider_args &args,
                             Table table) noexcept {
    const cistern_services &services = *args.services;
    if (args.setup->symbols != nullptr) {
        route_ = CISTERN_ROUTE_INJECTED;
        return inject(args, table);
    }
    const char *chosen = services.option_text(args.options, driver_key);
    const bool may_load = services.option_number(args.options, load_driver_key) != 0;
    Search search{*this, table};
    if (chosen == nullptr) {
        if (search.among_globals() || search.by_name(vendor.sonames, may_load)) return CISTERN_OK;
        return services.fail(CISTERN_UNAVAILABLE,
                             "no %s driver was found (%s); %s, or name its library with %s=PATH",
                             vendor.title, search.obstacles(), vendor.remedy, driver_key);
    }
    // To the loader, an empty name means the program itself.
    if (*chosen == '\0') {
        return services.fail(CISTERN_INVALID_ARGUMENT, "\"%s\" needs a path or a soname",
                             driver_key);
    }
    if (search.by_name({&chosen, 1}, may_load)) return CISTERN_OK;
    return services.fail(CISTERN_UNAVAILABLE,
                         "the chosen %s driver cannot be used (%s); correct the \"%s\" key, or "
                         "leave it out to search for one",
                         vendor.title, search.obstacles(), driver_key);
}

}  // namespace cistern::gpu
