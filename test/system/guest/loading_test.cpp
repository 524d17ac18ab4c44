// Being loaded, and living beside other copies. The program itself has the static core.
#include <link.h>

#include <csignal>
#include <memory>
#include <set>

#include "test/support/child.hpp"
#include "test/support/modules.hpp"
#include "test/support/open_pool.hpp"
#include "test/system/guest/client.hpp"

namespace cistern::test {
namespace {

// What a guest could leave behind: threads, descriptors, signal handlers and other libraries.
std::set<std::string> footprint() {
    std::set<std::string> items;
    for (const char *folder : {"/proc/self/task", "/proc/self/fd"}) {
        for (const auto &entry : std::filesystem::directory_iterator(folder)) {
            items.insert(entry.path());
        }
    }
    for (int signal = 1; signal < SIGRTMAX; ++signal) {
        struct sigaction action {};
        sigaction(signal, nullptr, &action);
        if (action.sa_handler != SIG_DFL) items.insert("handler " + std::to_string(signal));
    }
    dl_iterate_phdr(
        [](dl_phdr_info *library, size_t, void *set) {
            const std::string name = std::filesystem::path(library->dlpi_name).filename();
            if (!name.starts_with("libcistern") && !name.starts_with("libclient")) {
                static_cast<std::set<std::string> *>(set)->insert(name);
            }
            return 0;
        },
        &items);
    return items;
}

void send_stdout_to_stderr() {
    (void)std::fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

class LoadedClient {
public:
    explicit LoadedClient(const std::string &name)
        : module_(built_library("test/libclient_" + name + ".so")) {}

    const Client *operator->() const { return MODULE_FUNCTION(module_, cistern_test_client)(); }

    [[nodiscard]] const Module &module() const { return module_; }

    // A block of the pool named "common".
    void *alloc(cistern_pool **pool) const {
        void *ptr = nullptr;
        EXPECT_EQ((*this)->open("os,name=common", pool), CISTERN_OK);
        EXPECT_EQ((*this)->alloc(*pool, 100, 0, &ptr), CISTERN_OK);
        return ptr;
    }

    bool knows(const void *ptr) const {
        auto info = sized<cistern_block_info>();
        return (*this)->query(ptr, &info) == CISTERN_OK;
    }

private:
    Module module_;
};

TEST(Loading, DoesNothingEvenAtTheMostVerboseLevel) {
    const VariableScope variable("CISTERN_LOG", "debug");
    expect_in_fresh_process([] {
        send_stdout_to_stderr();
        const auto before = footprint();
        const Module core(built_library("libcistern.so"));
        const Module plugin(built_library("libcistern_cuda.so"));
        const LoadedClient client("static_a");
        EXPECT_EQ(footprint(), before);
    });
}

TEST(Loading, AndUsingHostPoolsLeavesNoThreadDescriptorOrHandler) {
    expect_in_fresh_process([] {
        send_stdout_to_stderr();
        const auto before = footprint();
        for (const char *spec : {"os,limit=50%", "os,pool=direct"}) {
            const OpenPool pool(spec);
            free_all({pool.alloc_painted(100, 1), pool.alloc_painted(mib, 1)});
            EXPECT_EQ(footprint(), before);
            EXPECT_EQ(pool.held_after_trim(), 0U);
        }
    });
}

TEST(Loading, LateWorksOnAThreadThatWasAlreadyRunning) {
    expect_in_fresh_process([] {
        std::unique_ptr<LoadedClient> client;
        on_another_thread([&] { client = std::make_unique<LoadedClient>("shared_a"); });
        cistern_pool *pool = nullptr;
        EXPECT_EQ((*client)->free(client->alloc(&pool)), CISTERN_OK);
        EXPECT_EQ((*client)->close(pool), CISTERN_OK);
    });
}

TEST(SharedCore, GivesTwoClientsOneView) {
    expect_in_fresh_process([] {
        const LoadedClient first("shared_a");
        const LoadedClient second("shared_b");
        cistern_pool *first_pool = nullptr;
        cistern_pool *second_pool = nullptr;
        void *first_block = first.alloc(&first_pool);
        void *second_block = second.alloc(&second_pool);
        EXPECT_EQ(first_pool, second_pool);
        EXPECT_EQ(first->close(first_pool), CISTERN_OK);
        EXPECT_TRUE(second.knows(first_block));
        EXPECT_EQ(second->free(first_block), CISTERN_OK);
        EXPECT_FALSE(first.knows(first_block));
        EXPECT_EQ(first->free(second_block), CISTERN_OK);
        EXPECT_EQ(second->close(second_pool), CISTERN_OK);
    });
}

TEST(SharedCore, KeepsItsBlocksWhenItsOnlyClientIsUnloaded) {
    expect_in_fresh_process([] {
        cistern_pool *pool = nullptr;
        void *block = LoadedClient("shared_a").alloc(&pool);
        EXPECT_EQ(LoadedClient("shared_b")->free(block), CISTERN_OK);
    });
}

void expect_strangers(const LoadedClient &first, const LoadedClient &second) {
    cistern_pool *first_pool = nullptr;
    cistern_pool *second_pool = nullptr;
    void *first_block = first.alloc(&first_pool);
    void *second_block = second.alloc(&second_pool);
    EXPECT_NE(first_pool, second_pool);
    EXPECT_FALSE(first.knows(second_block));
    EXPECT_FALSE(second.knows(first_block));
    EXPECT_FALSE(is_live(first_block));
    EXPECT_EQ(first->free(second_block), CISTERN_UNKNOWN_POINTER);
    EXPECT_EQ(second->free(first_block), CISTERN_UNKNOWN_POINTER);
    EXPECT_EQ(first->free(first_block), CISTERN_OK);
    EXPECT_EQ(first->close(first_pool), CISTERN_OK);
    EXPECT_EQ(second->free(second_block), CISTERN_OK);
    EXPECT_EQ(second->close(second_pool), CISTERN_OK);
}

TEST(PrivateCopy, RejectsThePointersOfAnotherCopy) {
    expect_in_fresh_process([] {
        const LoadedClient client("static_a");
        expect_strangers(client, LoadedClient("static_b"));
        expect_strangers(client, LoadedClient("shared_a"));
    });
}

TEST(PrivateCopy, IsNotExportedByTheLibraryThatLinksIt) {
    expect_in_fresh_process([] {
        const LoadedClient client("static_a");
        EXPECT_EQ(MODULE_FUNCTION(client.module(), cistern_alloc), nullptr);
    });
}

TEST(Unloading, AClientLeavesNothingForThreadExitOrForkToTripOver) {
    for (const char *name : {"shared_a", "static_a"}) {
        SCOPED_TRACE(name);
        expect_in_fresh_process([name] {
            on_another_thread([name] {
                const LoadedClient client(name);
                cistern_pool *pool = nullptr;
                EXPECT_EQ(client->free(client.alloc(&pool)), CISTERN_OK);
                EXPECT_EQ(client->close(pool), CISTERN_OK);
            });
            EXPECT_TRUE(passes_in_fork([] { EXPECT_OK(try_open("os")); }));
        });
    }
}

TEST(Unloading, AClientMayFreeFromItsLastDestructorAtExit) {
    for (const char *name : {"shared_a", "static_a"}) {
        SCOPED_TRACE(name);
        expect_in_fresh_process([name] {
            const LoadedClient client(name);
            cistern_pool *pool = nullptr;
            client->free_at_unload(client.alloc(&pool));
            exit_after([] {});
        });
    }
}

}  // namespace
}  // namespace cistern::test
