// Finding shared plugins. This program links the static core. A plugin stays loaded once it is
// found, so each test runs in a child of its own.
#include <algorithm>
#include <fstream>

#include "test/core/plain_plugin.h"
#include "test/support/child.hpp"
#include "test/support/modules.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> listed_providers() {
    std::vector<std::string> names;
    require(cistern_provider_list(
        [](const char *name, void *list) {
            static_cast<std::vector<std::string> *>(list)->emplace_back(name);
        },
        &names));
    return names;
}

class Loader : public testing::Test {
protected:
    Loader() {
        std::string pattern = fs::absolute(fs::temp_directory_path() / "cistern test XXXXXX");
        if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("no scratch folder");
        root = pattern;
        first = root / "first";
        second = root / "second";
        fs::create_directory(first);
        fs::create_directory(second);
    }

    ~Loader() override { fs::remove_all(root); }

    static fs::path file(const fs::path &folder, const std::string &name) {
        return folder / ("libcistern_" + name + ".so");
    }

    static void install(const fs::path &folder, const std::string &name = "plain") {
        fs::copy_file(built_library("test/libcistern_plain.so"), file(folder, name));
    }

    static bool is_loaded(const fs::path &folder) {
        return dlopen(file(folder, "plain").c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
    }

    static void with_path(const std::string &path, const std::function<void()> &body) {
        const VariableScope variable("CISTERN_PLUGIN_PATH", path.c_str());
        EXPECT_TRUE(passes_in_fork(body));
    }

    [[nodiscard]] std::string both() const { return first.string() + ":" + second.string(); }

    fs::path root;
    fs::path first;
    fs::path second;
};

TEST_F(Loader, GivesAStaticCoreASharedProviderAndPool) {
    install(second);
    with_path((root / "missing").string() + "::" + both(), [] {
        const OpenPool pool("os,pool=plain");
        EXPECT_EQ(block_at(pool.alloc_painted(100, 1)).pool, pool.get());
        EXPECT_TRUE(holds(OpenPool("PLAIN").alloc_painted(100, 2), 100, 2));
    });
}

TEST_F(Loader, TakesTheFirstFolderOnThePath) {
    install(first);
    install(second);
    with_path(both(), [&] {
        on_threads(4, [](size_t) { EXPECT_OK(try_open("plain")); });
        EXPECT_TRUE(is_loaded(first));
        EXPECT_FALSE(is_loaded(second));
    });
}

TEST_F(Loader, LooksBesideTheLibraryBeforeThePath) {
    fs::copy_file(built_library("libcistern.so"), first / "libcistern.so");
    install(first);
    install(second);
    with_path(second, [&] {
        // The library's folder must stay known when it was named relative to an earlier one.
        fs::current_path(root);
        const Module core("first/libcistern.so");
        fs::current_path(second);
        cistern_pool *pool = nullptr;
        EXPECT_EQ(MODULE_FUNCTION(core, cistern_pool_open)("plain", &pool), CISTERN_OK);
        EXPECT_TRUE(is_loaded(first));
        EXPECT_FALSE(is_loaded(second));
    });
}

TEST_F(Loader, NeverLooksInTheWorkingDirectory) {
    install(root);
    install(first);
    for (const char *path : {"", ":", ".", "./", "first", "./first:"}) {
        with_path(path, [&] {
            fs::current_path(root);
            EXPECT_FAILS(try_open("plain"), CISTERN_UNAVAILABLE) << path;
            const auto names = listed_providers();
            EXPECT_EQ(std::count(names.begin(), names.end(), "plain"), 0) << path;
        });
    }
}

TEST_F(Loader, DoesNotTakeANameForAPath) {
    fs::create_directory(first / "libcistern_sub");
    fs::copy_file(built_library("test/libcistern_plain.so"), first / "libcistern_sub/plain.so");
    with_path(first, [&] {
        EXPECT_NE(try_open("sub/plain"), CISTERN_OK);
        EXPECT_NE(try_open("os,pool=sub/plain"), CISTERN_OK);
        EXPECT_EQ(dlopen((first / "libcistern_sub/plain.so").c_str(), RTLD_NOW | RTLD_NOLOAD),
                  nullptr);
    });
}

TEST_F(Loader, DoesNotRememberAFailedSearch) {
    with_path(first, [&] {
        EXPECT_FAILS(try_open("plain"), CISTERN_UNAVAILABLE, {"libcistern_plain.so"});
        std::ofstream(file(first, "plain")) << "half written";
        EXPECT_FAILS(try_open("plain"), CISTERN_UNAVAILABLE);
        fs::remove(file(first, "plain"));
        install(first);
        EXPECT_OK(try_open("plain"));
    });
}

TEST_F(Loader, NamesAFileThatIsNoPlugin) {
    std::ofstream(file(first, "text")) << std::string(200, 't');
    std::ofstream(file(first, "empty")).close();
    install(first, "other");
    with_path(first, [&] {
        for (const char *name : {"text", "empty", "other"}) {
            EXPECT_FAILS(try_open(name), CISTERN_UNAVAILABLE, {file(first, name).c_str()});
        }
        EXPECT_FAILS(try_open("other"), CISTERN_UNAVAILABLE, {"cistern_plugin_other"});
        EXPECT_OK(try_open("os"));
    });
}

TEST_F(Loader, RefusesAPluginThatBreaksTheContract) {
    for (const char *name : {"future", "absent", "misnamed"}) install(first, name);
    with_path(first, [] {
        EXPECT_FAILS(try_open("future"), CISTERN_VERSION_MISMATCH, {"future"});
        EXPECT_NE(try_open("absent"), CISTERN_OK);
        EXPECT_NE(try_open("misnamed"), CISTERN_OK);
        EXPECT_FAILS(try_open("plain"), CISTERN_UNAVAILABLE);
    });
}

TEST_F(Loader, PrefersARegisteredPluginToAFile) {
    install(first);
    with_path(first, [&] {
        EXPECT_OK(cistern_plugin_register(cistern_plugin_plain()));
        EXPECT_OK(try_open("plain"));
        EXPECT_FALSE(is_loaded(first));
    });
}

TEST_F(Loader, ListsEachProviderOnceInOrderWithTheBrokenOnes) {
    install(first);
    install(second);
    std::ofstream(file(second, "broken")) << "text";
    std::ofstream(first / "libcistern_notes.txt") << "text";
    std::ofstream(first / "libunrelated.so") << "text";
    with_path(both(), [] {
        EXPECT_EQ(listed_providers(),
                  (std::vector<std::string>{"broken", "file", "fixed", "os", "plain"}));
    });
}

TEST_F(Loader, LetsAVisitorOpenWhatItIsShown) {
    install(first);
    with_path(first, [] {
        int opened = 0;
        EXPECT_OK(cistern_provider_list(
            [](const char *name, void *count) {
                if (try_open(name) == CISTERN_OK) ++*static_cast<int *>(count);
            },
            &opened));
        EXPECT_EQ(opened, 2);
    });
}

}  // namespace
}  // namespace cistern::test
