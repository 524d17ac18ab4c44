// What runs an exec queue's batches, in order, on a thread of its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <optional>
#include <thread>
#include <vector>

#include "test/runtimes/intel/commands.hpp"
#include "test/runtimes/intel/gpu_memory.hpp"

namespace cistern::stand_in {

class Engine {
public:
    struct Job {
        uint64_t batch;
        uint64_t fence;  // the address that gets fence_value at the end; 0 for none
        uint64_t fence_value;
    };

    explicit Engine(std::shared_ptr<GpuMemory> memory) : memory_{std::move(memory)} {}
    // Abandons what has not run.
    ~Engine();

    void submit(const Job &job);

private:
    // One command's words.
    struct Command {
        static constexpr size_t most_words = 257;

        template <typename Layout>
        [[nodiscard]] Layout as(size_t first_word = 0) const {
            Layout layout{};
            std::memcpy(&layout, &words.at(first_word), sizeof layout);
            return layout;
        }

        [[nodiscard]] uint32_t header() const { return words[0]; }

        std::array<uint32_t, most_words> words{};
        size_t length = 0;
    };

    std::optional<Job> next_job();
    void run(const Job &job);
    Command fetch();
    void run_on_streamer(const Command &command);
    void run_on_blitter(const Command &command);
    void run_on_pipeline(const Command &command);
    void wait(const SemaphoreWait &semaphore);
    template <typename Word>
    void apply(const Atomic &atomic);
    void walk(const WalkerHead &head, const WalkerTail &tail);
    void post(PostSync operation, Wide target, Wide data);
    uint32_t read_register(Register named);

    const std::shared_ptr<GpuMemory> memory_;
    std::mutex mutex_;
    std::condition_variable has_news_;
    std::deque<Job> jobs_;
    std::atomic<bool> is_stopping_{false};
    std::thread thread_;

    // The thread's own.
    std::vector<uint64_t> next_commands_;  // of the batch, and before it of those that called it
    std::map<uint32_t, uint32_t> registers_;
    uint64_t general_state_base_ = 0;
    uint64_t instruction_base_ = 0;
};

}  // namespace cistern::stand_in
