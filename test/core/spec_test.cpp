#include <random>

#include "test/support/mock_provider.hpp"
#include "test/support/variable.hpp"

namespace cistern::test {
namespace {

size_t limit_of(const std::string &spec) {
    return OpenPool(spec).stats().limit_bytes;
}

std::string provider_of(const std::string &spec) {
    return OpenPool(spec).provider_info().name;
}

TEST(Spec, SizesAreBinaryUnlessTheyEndInAPlainB) {
    const std::pair<const char *, size_t> cases[]{{"8GiB", 8 * gib},
                                                  {"512M", 512 * mib},
                                                  {"1.5GB", 1'500'000'000},
                                                  {"1048576", mib},
                                                  {"1048576B", mib},
                                                  {"256K", 256 * kib},
                                                  {"256KiB", 256 * kib},
                                                  {"256kB", 256'000},
                                                  {"100MB", 100'000'000},
                                                  {"3MiB", 3 * mib},
                                                  {"1.5G", 1536 * mib},
                                                  {"0.25GiB", 256 * mib},
                                                  {"2T", 2048 * gib},
                                                  {"1TiB", 1024 * gib},
                                                  {"2TB", 2'000'000'000'000},
                                                  {"1.1GB", 1'100'000'000},
                                                  {"4.35GB", 4'350'000'000},
                                                  {"010M", 10 * mib},
                                                  {"9007199254740993", 9'007'199'254'740'993}};
    Mock mock;
    for (const auto &[text, bytes] : cases) {
        EXPECT_EQ(limit_of(std::string("mock,size=") + text + ",limit=" + text), bytes) << text;
        EXPECT_EQ(mock.size, bytes) << text;
    }
}

TEST(Spec, ABadSizeIsNamedWithItsKey) {
    for (const char *text : {"lots", "-1g", "1x", "g", "1gg", "1.2.3g", "1e9", "0x100000", "nan",
                             "inf", ".", "99999999999999999999", "16777216t", "16777217t", "%"}) {
        EXPECT_INVALID(try_open(std::string("os,limit=") + text), {"limit", text});
    }
}

TEST(Spec, ADecimalCommaIsAnErrorNotASmallerLimit) {
    EXPECT_INVALID(try_open("os,limit=1,5GB"));
}

TEST(Spec, APercentageIsOfTheProvidersTotal) {
    const Mock mock;
    EXPECT_EQ(limit_of("mock,limit=80%"), 8 * gib);
    EXPECT_EQ(limit_of("mock,limit=12.5 %"), 1280 * mib);
    EXPECT_EQ(limit_of("mock,limit=100%"), 10 * gib);
    const OpenPool host("os,limit=50%");
    EXPECT_EQ(host.stats().limit_bytes, host.provider_info().total_bytes / 2);
}

TEST(Spec, APercentageMustMeanSomething) {
    Mock mock;
    for (const char *text : {"0%", "101%", "-5%", "5%%", "5G%"}) {
        EXPECT_INVALID(try_open(std::string("mock,limit=") + text), {"limit"}) << text;
    }
    mock.total_bytes = 0;
    EXPECT_INVALID(try_open("mock,limit=50%"), {"limit"});
}

TEST(Spec, CaseAndSpacesDoNotMatter) {
    Mock mock;
    EXPECT_EQ(limit_of("  MOCK : 3 ,\tLimit = 1 gIb , POOL = Direct, Mode = QUICK "), gib);
    EXPECT_EQ(mock.device, 3);
    EXPECT_EQ(mock.mode, 2U);
    EXPECT_EQ(provider_of(" Os "), "os");
}

TEST(Spec, APathKeepsItsCaseAndMayBeQuoted) {
    const std::pair<const char *, const char *> cases[]{{"/Data/File.BIN", "/Data/File.BIN"},
                                                        {"  /My Files/a b  ", "/My Files/a b"},
                                                        {"/a:b=c", "/a:b=c"},
                                                        {" \" /a, limit=2G \" ", " /a, limit=2G "},
                                                        {"/données/数据", "/données/数据"}};
    Mock mock;
    for (const auto &[text, path] : cases) {
        EXPECT_EQ(limit_of(std::string("mock,path=") + text + ",limit=1G"), gib);
        EXPECT_EQ(mock.path, path);
    }
}

TEST(Spec, AProgramGetsTheSettingsAsTheLibraryReadsThem) {
    std::string seen;
    const auto note = [](const cistern_setting *setting, void *all) {
        for (const char *part : {setting->key, setting->value, setting->word, setting->text})
            static_cast<std::string *>(all)->append(part).append("|");
    };
    ASSERT_OK(cistern_spec_visit(R"(absent:1, Name = "A ,""b",shareable)", note, &seen));
    EXPECT_EQ(seen, R"(name|A ,"b|a,"b|name="A ,""b"|shareable|on|on|shareable=on|)");
    EXPECT_INVALID(cistern_spec_visit("os,a=1,A=2", note, &seen), {"twice"});
    size_t bytes = 0;
    ASSERT_OK(cistern_size_parse(" 1.5 GB", &bytes));
    EXPECT_EQ(bytes, 1'500'000'000U);
    EXPECT_INVALID(cistern_size_parse("5%", &bytes), {"8GiB"});
}

TEST(Spec, BooleansTakeFourSpellings) {
    Mock mock;
    for (const char *text : {"1", "on", "true", "yes", "TRUE"}) {
        EXPECT_OK(try_open(std::string("mock,flag=") + text));
        EXPECT_EQ(mock.flag, 1U) << text;
    }
    for (const char *text : {"0", "off", "false", "no", " No "}) {
        EXPECT_OK(try_open(std::string("mock,flag=") + text));
        EXPECT_EQ(mock.flag, 0U) << text;
    }
    EXPECT_INVALID(try_open("mock,flag=maybe"), {"flag", "maybe", "on", "off"});
    EXPECT_INVALID(try_open("mock,flag=2"), {"flag"});
}

TEST(Spec, KeysLeftOutTakeTheirDefaults) {
    Mock mock;
    EXPECT_EQ(limit_of("mock"), SIZE_MAX);
    EXPECT_EQ(mock.path, "(none)");
    EXPECT_EQ(mock.mode, 1U);
    EXPECT_EQ(mock.flag, 1U);
    EXPECT_EQ(mock.size, 2 * mib);
    EXPECT_EQ(mock.device, -1);
    EXPECT_EQ(mock.sub_device, -1);
}

TEST(Spec, NamesADeviceAndASubDevice) {
    Mock mock;
    EXPECT_EQ(provider_of("mock:12"), "mock:12");
    EXPECT_EQ(mock.sub_device, -1);
    EXPECT_EQ(provider_of("mock:0.1"), "mock:0.1");
    EXPECT_EQ(mock.device, 0);
    EXPECT_EQ(mock.sub_device, 1);
}

TEST(Spec, ABadDeviceIsRefusedBeforeTheProviderRuns) {
    const Mock mock;
    for (const char *text : {"", "x", "-1", "1x", "0.", ".1", "0.1.2", "0:1", "4294967296"}) {
        EXPECT_INVALID(try_open(std::string("mock:") + text), {"device"}) << text;
    }
    EXPECT_EQ(mock.services, nullptr);
}

TEST(Spec, AMisspeltKeyGetsASuggestion) {
    const Mock mock;
    EXPECT_INVALID(try_open("os,limt=1G"),
                   {R"(spec "os,limt=1G": unknown key "limt"; did you mean "limit"?)"});
    EXPECT_INVALID(try_open("os,stream=declared"), {R"(did you mean "streams"?)"});
    EXPECT_INVALID(try_open("mock,paht=/a"), {R"(did you mean "path"?)"});
}

TEST(Spec, AnUnknownKeyGetsTheListOfValidOnes) {
    const Mock mock;
    EXPECT_INVALID(try_open("mock,colour=red"),
                   {"colour", "pool", "limit", "name", "backing", "streams", "path", "mode"});
    EXPECT_EQ(std::string(cistern_last_error()).find("did you mean"), std::string::npos);
}

TEST(Spec, ABadChoiceGetsTheListOfValidOnes) {
    const Mock mock;
    EXPECT_INVALID(try_open("os,backing=wet"), {"backing", "wet", "moving", "stable", "native"});
    EXPECT_INVALID(try_open("os,streams=many"), {"streams", "many", "checked", "declared"});
    EXPECT_INVALID(try_open("os,memory=device"), {"memory", "device", "host"});
    for (const char *text : {"ste", "steadyy", "slow|steady", "1"}) {
        EXPECT_INVALID(try_open(std::string("mock,mode=") + text), {"slow", "steady", "quick"});
    }
}

TEST(Spec, EveryDocumentedChoiceOpens) {
    for (const char *option :
         {"memory=host", "pool=heap", "pool=direct", "backing=moving", "backing=stable",
          "backing=native", "streams=checked", "streams=declared"}) {
        EXPECT_OK(try_open(std::string("os,") + option));
    }
}

TEST(Spec, AnUnknownProviderOrPoolIsUnavailable) {
    EXPECT_FAILS(try_open("abacus:0"), CISTERN_UNAVAILABLE, {"abacus", "CISTERN_PLUGIN_PATH"});
    EXPECT_FAILS(try_open("os,pool=puddle"), CISTERN_UNAVAILABLE, {"puddle", "heap", "direct"});
    EXPECT_FAILS(try_open("heap"), CISTERN_UNAVAILABLE, {"heap"});
    EXPECT_FAILS(try_open("os,pool=os"), CISTERN_UNAVAILABLE, {"pool"});
}

TEST(Spec, AMalformedOneIsRefusedAndGivesNoPool) {
    for (const char *spec : {static_cast<const char *>(nullptr), "", "  ", ",limit=1G", ":0",
                             "limit=1G", "os,limit", "os,limit=", "os,=1G", "os;limit=1G",
                             "os,name=\"open", "os,name=\"a\"b", "os,limit=1G,LIMIT=2G"}) {
        auto *pool = reinterpret_cast<cistern_pool *>(&spec);
        EXPECT_INVALID(cistern_pool_open(spec, &pool)) << testing::PrintToString(spec);
        EXPECT_EQ(pool, nullptr);
    }
}

TEST(Spec, AVeryLongValueArrivesWholeOrIsRefused) {
    Mock mock;
    for (const size_t length : {255U, 256U, 1023U, 4096U, 100'000U}) {
        const std::string path(length, 'p');
        const cistern_status status = try_open("mock,path=" + path);
        if (status == CISTERN_OK) {
            EXPECT_TRUE(mock.path == path) << length;
        } else {
            EXPECT_INVALID(status, {"long"});
        }
    }
}

TEST(Spec, RandomTextOpensOrGetsAMessage) {
    const Mock mock;
    const std::array pieces{
        ",", ",",  "=",       ":",      ".",      "\"",     " ",      "%",  "1",   "99999999999",
        "G", "iB", ",limit=", ",name=", ",path=", ",flag=", ",size=", "\n", "\xff"};
    std::mt19937 random(1);
    for (int round = 0; round < 3000; ++round) {
        std::string spec = "mock";
        for (size_t count = random() % 8; count > 0; --count) {
            spec += pieces[random() % pieces.size()];
        }
        const cistern_status status = try_open(spec);
        if (status == CISTERN_OK) continue;
        ASSERT_TRUE(invalid(status) || failed(status, CISTERN_UNAVAILABLE)) << spec;
    }
}

TEST(Auto, IsTheDefaultVariableWhenThatIsSet) {
    const Mock mock;
    const VariableScope variable("CISTERN_DEFAULT", "mock:2, limit=1G");
    EXPECT_EQ(provider_of(" AUTO "), "mock:2");
    EXPECT_EQ(limit_of("auto"), gib);
    EXPECT_EQ(limit_of("os"), SIZE_MAX);
}

TEST(Auto, AddsItsOwnKeysToTheVariables) {
    Mock mock;
    const VariableScope variable("CISTERN_DEFAULT", "mock,mode=quick");
    EXPECT_EQ(limit_of("auto,limit=2G"), 2 * gib);
    EXPECT_EQ(mock.mode, 2U);
}

TEST(Auto, BlamesTheVariableInsteadOfFallingBack) {
    {
        const VariableScope variable("CISTERN_DEFAULT", "os,limt=1G");
        EXPECT_INVALID(try_open("auto"), {"CISTERN_DEFAULT", "limt"});
    }
    const VariableScope variable("CISTERN_DEFAULT", "abacus");
    EXPECT_FAILS(try_open("auto"), CISTERN_UNAVAILABLE, {"CISTERN_DEFAULT", "abacus"});
}

TEST(Auto, IsOtherwiseTheFirstGpuThatWorksOrElseTheHost) {
    const std::string expected = try_open("cuda:0") == CISTERN_OK ? "cuda:0" : "os";
    for (const char *value : {static_cast<const char *>(nullptr), "", "auto"}) {
        const VariableScope variable("CISTERN_DEFAULT", value);
        EXPECT_EQ(provider_of("auto"), expected);
        EXPECT_EQ(limit_of("auto,limit=1G"), gib);
        EXPECT_INVALID(try_open("auto,limt=1G"), {"limt"});
    }
}

}  // namespace
}  // namespace cistern::test
