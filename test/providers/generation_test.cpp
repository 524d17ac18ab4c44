// CUDA drivers that have one generation of a function, the other, both, or neither.
#include "test/providers/fixture.hpp"

namespace cistern::test {
namespace {

class Generations : public SimulatedGpu {
protected:
    // The simulated driver's functions of both generations, but for these.
    static OwnedProvider provider_without(std::initializer_list<std::string_view> names,
                                          const std::string &spec) {
        void *library = dlopen(simulated_library_path().c_str(), RTLD_NOW);
        std::vector<cistern_symbol> symbols = symbols_of(library);
        for (const char *name : {"cuMemPrefetchAsync", "cuMemAdvise"}) {
            symbols.push_back({name, reinterpret_cast<void (*)()>(dlsym(library, name))});
        }
        for (const std::string_view name : names) {
            std::erase_if(symbols,
                          [&](const cistern_symbol &symbol) { return symbol.name == name; });
        }
        return create_provider(spec, setup_with(symbols));
    }

    void expect_hints_through(const std::string &prefetch, const std::string &advise,
                              std::initializer_list<std::string_view> left_out) {
        become({});
        const OpenPool pool{provider_without(left_out, "cuda,memory=managed").get(), nullptr};
        char *block = pool.alloc(kib);
        for (const int device : {1, CISTERN_DEVICE_HOST, 0}) {
            ASSERT_OK(cistern_prefetch(block, kib, device, nullptr));
            ASSERT_OK(cistern_advise(block, kib, CISTERN_ADVICE_PREFERRED_LOCATION, device));
            simulation().run_all();
            EXPECT_EQ(simulation().hints(block).last_prefetch, device);
            EXPECT_EQ(simulation().hints(block).preferred_location, device);
        }
        EXPECT_EQ(simulation().calls(prefetch), 3U);
        EXPECT_EQ(simulation().calls(advise), 3U);
    }
};

TEST_F(Generations, EachHintIsCalledByItsOwnSignatureAndTheNewerIsPreferred) {
    expect_hints_through("cuMemPrefetchAsync_v2", "cuMemAdvise_v2", {});
    expect_hints_through("cuMemPrefetchAsync_v2", "cuMemAdvise_v2",
                         {"cuMemPrefetchAsync", "cuMemAdvise"});
    expect_hints_through("cuMemPrefetchAsync", "cuMemAdvise",
                         {"cuMemPrefetchAsync_v2", "cuMemAdvise_v2"});
    expect_hints_through("cuMemPrefetchAsync", "cuMemAdvise_v2", {"cuMemPrefetchAsync_v2"});
}

TEST_F(Generations, AMissingFunctionTurnsOffItsFeatureAlone) {
    constexpr std::array features{CISTERN_FEATURE_HINTS, CISTERN_FEATURE_REGISTRATION,
                                  CISTERN_FEATURE_PEERS, CISTERN_FEATURE_CLASSIFICATION};
    const auto expect_loss = [&](cistern_feature lost,
                                 std::initializer_list<std::string_view> names) {
        const OwnedProvider provider = provider_without(names, "cuda");
        EXPECT_FAILS(cistern_provider_supports(provider.get(), lost), CISTERN_UNSUPPORTED,
                     {std::string{*names.begin()}.c_str()});
        for (const cistern_feature feature : features) {
            EXPECT_EQ(cistern_provider_supports(provider.get(), feature) == CISTERN_OK,
                      feature != lost);
        }
        expect_working(OpenPool{provider.get(), nullptr});
    };
    expect_loss(CISTERN_FEATURE_HINTS, {"cuMemAdvise_v2", "cuMemAdvise"});
    expect_loss(CISTERN_FEATURE_REGISTRATION, {"cuMemHostRegister_v2"});
    expect_loss(CISTERN_FEATURE_PEERS, {"cuCtxEnablePeerAccess"});
}

TEST_F(Generations, WithoutAPeerCopyTheHostStandsInWhereNoStreamIsAskedFor) {
    const OpenPool source{provider_without({"cuMemcpyPeerAsync"}, "cuda:0").get(), nullptr};
    const OpenPool target{provider_without({"cuMemcpyPeerAsync"}, "cuda:1").get(), nullptr};
    char *from = source.alloc_painted(mib, 1);
    char *to = target.alloc(mib);
    EXPECT_FAILS(cistern_copy_async(to, from, mib, nullptr), CISTERN_UNSUPPORTED,
                 {"cuMemcpyPeerAsync"});
    EXPECT_OK(cistern_copy(to, from, mib));
    EXPECT_TRUE(holds(to, mib, 1));
}

}  // namespace
}  // namespace cistern::test
