// What the tests of the Level Zero provider share.
#pragma once

#include "test/providers/fixture.hpp"
#include "test/support/gpu_level_zero.hpp"

namespace cistern::test {

namespace ze = gpu::level_zero;

// Every function that the provider knows, but for these.
inline std::vector<cistern_symbol> table_of(const ze::Api &api,
                                            std::initializer_list<std::string_view> left_out) {
    std::vector<cistern_symbol> symbols;
#define CISTERN_ENTRY(need, name, parameters) \
    symbols.push_back({#name, reinterpret_cast<void (*)()>(api.name)});
    CISTERN_LEVEL_ZERO_SIMULATED(CISTERN_ENTRY)
#undef CISTERN_ENTRY
    for (const std::string_view name : left_out)
        std::erase_if(symbols, [&](const cistern_symbol &entry) { return entry.name == name; });
    return symbols;
}

inline const ze::Api &simulated_api() {
    static const ze::Api loaded{simulated_library_path("libsimulated_level_zero.so")};
    return loaded;
}

class LevelZero : public SimulatedGpu {
protected:
    void SetUp() override { use({}); }

    void use(const simulated::Profile &profile) { become(profile, Backend::simulated_level_zero); }

    [[nodiscard]] std::vector<cistern_symbol> table(
        std::initializer_list<std::string_view> left_out = {}) const {
        return table_of(api, left_out);
    }

    size_t live_events() {
        return simulation().calls("zeEventCreate") - simulation().calls("zeEventDestroy");
    }

    // The table, with a function of the test's in the place of one.
    template <typename Function>
    std::vector<cistern_symbol> table_with(const char *name, Function *function) const {
        std::vector<cistern_symbol> symbols = table({name});
        symbols.push_back({name, reinterpret_cast<void (*)()>(function)});
        return symbols;
    }

    const ze::Api &api = simulated_api();
};

}  // namespace cistern::test
