// Two stacked providers that pass allocations on and count them. "wrap" has only the required ops.
// "wrap_all" leaves every feature to its upstream, but for the one that its key `without` names.
#pragma once

#include <cistern/plugin/plugin.h>

#include <array>
#include <atomic>

#include "test/support/checks.hpp"

namespace cistern::test {

class Wrapper {
public:
    static inline std::atomic<int> instances{0};
    static inline std::atomic<size_t> passed_bytes{0};  // summed over the levels of a stack
    static inline std::atomic<const cistern_upstream *> newest_upstream{nullptr};

    static void register_plugins() {
        constexpr size_t size = sizeof(cistern_option);
        // The choices are in the order of cistern_feature.
        static constexpr std::array<cistern_option, 3> options{{
            {size, "upstream", CISTERN_OPTION_TEXT, nullptr, nullptr},
            {size, "as_host", CISTERN_OPTION_BOOLEAN, nullptr, "off"},
            {size, "without", CISTERN_OPTION_CHOICE, "nothing|virtual_memory|streams", "nothing"},
        }};
        static constexpr cistern_provider_ops plain{sizeof plain, options.data(), 2,     create,
                                                    destroy,      describe,       alloc, free,
                                                    nullptr,      nullptr};
        static constexpr cistern_provider_ops all{sizeof all, options.data(), 3,     create,
                                                  destroy,    describe,       alloc, free,
                                                  get_group,  nullptr};
        static constexpr std::array<cistern_plugin, 2> plugins{{
            {sizeof(cistern_plugin), CISTERN_PLUGIN_ABI_VERSION, "wrap", &plain, nullptr},
            {sizeof(cistern_plugin), CISTERN_PLUGIN_ABI_VERSION, "wrap_all", &all, nullptr},
        }};
        for (const cistern_plugin &plugin : plugins) require(cistern_plugin_register(&plugin));
    }

    // "wrap,upstream=SPEC", with the quoting that takes.
    static std::string over(const std::string &spec, const std::string &head = "wrap") {
        std::string text = head + ",upstream=\"";
        for (const char letter : spec) text.append(letter == '"' ? 2 : 1, letter);
        return text + '"';
    }

private:
    struct State {
        const cistern_services &services;
        const cistern_upstream &upstream;
        bool as_host;
        uint64_t without;
    };

    static const State &from(void *provider) { return *static_cast<State *>(provider); }

    static cistern_status create(const cistern_provider_args *args, void **provider) {
        const cistern_services &core = *args->services;
        if (args->upstream == nullptr)
            return core.fail(CISTERN_INVALID_ARGUMENT, "nothing to wrap");
        *provider =
            new State{core, *args->upstream, core.option_number(args->options, "as_host") != 0,
                      core.option_number(args->options, "without")};
        ++instances;
        newest_upstream = args->upstream;
        return CISTERN_OK;
    }

    // The upstream must still work here.
    static void destroy(void *provider) {
        const cistern_upstream &upstream = from(provider).upstream;
        size_t bytes = 0;
        const cistern_status status = upstream.ops->available(upstream.provider, &bytes);
        EXPECT_TRUE(status == CISTERN_OK || status == CISTERN_UNSUPPORTED) << status;
        delete &from(provider);
        --instances;
    }

    static cistern_status describe(void *provider, cistern_provider_info *info) {
        if (from(provider).as_host) info->kind = CISTERN_MEMORY_HOST;
        return CISTERN_OK;
    }

    static cistern_status alloc(void *provider, size_t size, void **ptr) {
        const cistern_upstream &upstream = from(provider).upstream;
        const cistern_status status = upstream.ops->alloc(upstream.provider, size, ptr);
        if (status == CISTERN_OK) passed_bytes += size;
        return status;
    }

    static cistern_status free(void *provider, void *ptr, size_t size) {
        const cistern_upstream &upstream = from(provider).upstream;
        const cistern_status status = upstream.ops->free(upstream.provider, ptr, size);
        if (status == CISTERN_OK) passed_bytes -= size;
        return status;
    }

    static cistern_status get_group(void *provider, cistern_feature feature, const void **ops) {
        *ops = nullptr;
        if (feature != from(provider).without) return CISTERN_OK;
        return from(provider).services.fail(CISTERN_UNSUPPORTED, "the wrapper withholds it");
    }
};

}  // namespace cistern::test
