// Real kernels on blocks that have been away. It needs an NVIDIA GPU.
#include "benchmark/cuda_driver.hpp"
#include "test/migration/cargo.hpp"

namespace cistern::test {
namespace {

// scribble fills words with values of its own. digest adds up each word times its odd number.
// walk follows a list, and adds up the word after each link.
constexpr const char *kernels_ptx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry scribble(.param .u64 words, .param .u64 count)
{
    .reg .pred %done;
    .reg .u32 %thread, %block;
    .reg .u64 %index, %count, %base, %address, %value;
    ld.param.u64 %base, [words];
    ld.param.u64 %count, [count];
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;
    mad.lo.u32 %thread, %block, 256, %thread;
    cvt.u64.u32 %index, %thread;
next:
    setp.ge.u64 %done, %index, %count;
    @%done ret;
    mad.lo.u64 %address, %index, 8, %base;
    mul.lo.u64 %value, %address, 0x1e3779b97f4a7c15;
    st.u64 [%address], %value;
    add.u64 %index, %index, 65536;
    bra next;
}
.visible .entry digest(.param .u64 words, .param .u64 count, .param .u64 total)
{
    .reg .pred %done;
    .reg .u32 %thread, %block;
    .reg .u64 %index, %count, %base, %address, %value, %odd, %sum;
    ld.param.u64 %base, [words];
    ld.param.u64 %count, [count];
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;
    mad.lo.u32 %thread, %block, 256, %thread;
    cvt.u64.u32 %index, %thread;
    mov.u64 %sum, 0;
next:
    setp.ge.u64 %done, %index, %count;
    @%done bra finish;
    mad.lo.u64 %address, %index, 8, %base;
    ld.u64 %value, [%address];
    mad.lo.u64 %odd, %index, 2, 1;
    mad.lo.u64 %sum, %value, %odd, %sum;
    add.u64 %index, %index, 65536;
    bra next;
finish:
    ld.param.u64 %address, [total];
    red.add.u64 [%address], %sum;
    ret;
}
.visible .entry walk(.param .u64 head, .param .u64 total)
{
    .reg .pred %done;
    .reg .u64 %node, %value, %sum;
    ld.param.u64 %node, [head];
    mov.u64 %sum, 0;
next:
    setp.eq.u64 %done, %node, 0;
    @%done bra finish;
    ld.u64 %value, [%node+8];
    add.u64 %sum, %sum, %value;
    ld.u64 %node, [%node];
    bra next;
finish:
    ld.param.u64 %node, [total];
    st.u64 [%node], %sum;
    ret;
}
)";

// What the block with the label "root" holds.
struct Root {
    char *head;
    uint64_t walk_sum;
    uint64_t total;  // kernels write it
};

class Kernels : public testing::TestWithParam<size_t> {
protected:
    void SetUp() override {
        if (try_open("cuda:0") != CISTERN_OK) GTEST_SKIP() << "this machine has no NVIDIA GPU";
        driver.emplace();
        driver->call("cuModuleLoadData", &module_, kernels_ptx);
        stream = driver->create_stream();
        pool.emplace("cuda:0");
    }

    // Blocks from 64 bytes to 512 MiB, with a link in the middle of each.
    bool build(size_t bytes) {
        if (driver->free_bytes() < 3 * bytes) return false;
        std::mt19937_64 random{1};
        Root facts{};
        for (size_t live = 0; live < bytes;) {
            const size_t size =
                64 + random() % (std::min(bytes / 8, 512 * mib) >> random() % 22) / 64 * 64;
            char *block = pool->alloc(size);
            uint64_t count = size / 8;
            launch("scribble", {&block, &count}, 256);
            const std::array<uint64_t, 2> link{address_of(facts.head), size};
            facts.head = block + size / 2;
            require(cistern_copy_async(facts.head, link.data(), sizeof link, stream));
            require(cistern_stream_synchronize(pool->get(), stream));
            facts.walk_sum += size;
            live += size;
            blocks.emplace_back(block, size);
        }
        root = pool->alloc(sizeof facts);
        require(cistern_copy(root, &facts, sizeof facts));
        require(cistern_block_set_label(root, "root"));
        return true;
    }

    void launch(const char *name, std::vector<void *> arguments, unsigned width) const {
        void *kernel = nullptr;
        driver->call("cuModuleGetFunction", &kernel, module_, name);
        driver->call("cuLaunchKernel", kernel, width, 1U, 1U, width, 1U, 1U, 0U, stream,
                     arguments.data(), static_cast<void **>(nullptr));
    }

    [[nodiscard]] Root read_root() const {
        driver->call("cuStreamSynchronize", stream);
        Root facts{};
        require(cistern_copy(&facts, root, sizeof facts));
        return facts;
    }

    [[nodiscard]] char *total() const { return root + offsetof(Root, total); }

    [[nodiscard]] uint64_t take_total() const {
        const uint64_t value = read_root().total;
        paint(total(), sizeof value, 0);
        return value;
    }

    void launch_walk(char *head) const {
        char *out = total();
        launch("walk", {&head, &out}, 1);
    }

    // Of every block but its first word, so that no argument is a block's start.
    [[nodiscard]] uint64_t digest(char *old_total, const cistern_relocation *map = nullptr) const {
        for (const auto &[block, size] : blocks) {
            char *words = block + 8;
            uint64_t count = size / 8 - 1;
            char *out = old_total;
            const std::vector<void *> arguments{&words, &count, &out};
            const unsigned char is_pointer[]{1, 0, 1};
            if (map != nullptr)
                require(cistern_relocate_arguments(map, arguments.data(), is_pointer, 3));
            launch("digest", arguments, 256);
        }
        return take_total();
    }

    std::optional<benchmark::CudaDriver> driver;
    std::optional<OpenPool> pool;
    void *stream = nullptr;
    char *root = nullptr;
    std::vector<std::pair<char *, size_t>> blocks;

private:
    void *module_ = nullptr;
};

// No other process may be taking the device's memory.
TEST_P(Kernels, WalkAndReplayAfterASuspendThatGaveItAllBack) {
    if (!build(GetParam() * gib)) GTEST_SKIP() << "the GPU is too small";
    const Root facts = read_root();
    const uint64_t before = digest(total());
    void *graph = nullptr;
    void *executable = nullptr;
    driver->call("cuStreamBeginCapture_v2", stream, 0);
    launch_walk(facts.head);
    driver->call("cuStreamEndCapture", stream, &graph);
    driver->call("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);

    const size_t held = pool->stats().held_bytes;
    const size_t free_before = driver->free_bytes();
    ASSERT_OK(cistern_pool_suspend(pool->get(), nullptr));
    const size_t returned = driver->free_bytes() - free_before;
    std::printf("%zu blocks; %zu bytes were held, and %zu came back\n", blocks.size(), held,
                returned);
    EXPECT_GE(returned, held / 100 * 99);
    ASSERT_OK(cistern_pool_resume(pool->get(), nullptr));

    launch_walk(facts.head);
    EXPECT_EQ(take_total(), facts.walk_sum);
    driver->call("cuGraphLaunch", executable, stream);
    EXPECT_EQ(take_total(), facts.walk_sum);
    EXPECT_EQ(digest(total()), before);
    driver->call("cuGraphExecDestroy", executable);
    driver->call("cuGraphDestroy", graph);
}

TEST_P(Kernels, GiveTheSameResultForRelocatedArguments) {
    if (!build(GetParam() * gib)) GTEST_SKIP() << "the GPU is too small";
    char *old_total = total();
    const uint64_t before = digest(old_total);
    const OpenPool other{"cuda:0"};
    const Relocation map = migrated(*pool, other);
    root = labelled("root");
    EXPECT_NE(total(), old_total);
    EXPECT_EQ(digest(old_total, map.get()), before);
}

TEST_P(Kernels, WalkInANewProcessAfterALoad) {
    const Folder folder;
    if (std::filesystem::space(folder.path()).available < (GetParam() + 1) * gib ||
        !build(GetParam() * gib))
        GTEST_SKIP() << "the disk or the GPU is too small";
    ASSERT_OK(cistern_pool_save(pool->get(), (folder / "list").c_str(), nullptr));
    pool.reset();
    EXPECT_TRUE(passes_in_new_process("*Kernels.DISABLED_LoadAndWalk/0", folder / "list"));
}

TEST_P(Kernels, DISABLED_LoadAndWalk) {
    load_in_place_or_exit(*pool);
    root = labelled("root");
    const Root facts = read_root();
    launch_walk(facts.head);
    EXPECT_EQ(take_total(), facts.walk_sum);
    EXPECT_GE(facts.walk_sum, gib);
}

INSTANTIATE_TEST_SUITE_P(Gibibytes, Kernels, testing::Values(1, 16));

}  // namespace
}  // namespace cistern::test
