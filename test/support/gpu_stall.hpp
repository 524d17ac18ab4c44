// A stall that ends when a word in pinned memory, which the stream is watching, becomes 1.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "test/support/gpu.hpp"

namespace cistern::test {

class WordStall final : public Stall {
public:
    WordStall(uint32_t *word, std::chrono::milliseconds timeout, std::function<void()> signal = {})
        : word_(word), signal_(std::move(signal)), timer_([this, timeout] {
              std::unique_lock lock{mutex_};
              wake_.wait_for(lock, timeout, [this] { return released(); });
              end();
          }) {}

    ~WordStall() override {
        release();
        timer_.join();
    }

    void release() override {
        const std::scoped_lock lock{mutex_};
        end();
        wake_.notify_one();
    }

    [[nodiscard]] bool released() const override {
        return __atomic_load_n(word_, __ATOMIC_SEQ_CST) != 0;
    }

private:
    void end() {
        if (__atomic_exchange_n(word_, 1, __ATOMIC_SEQ_CST) == 0 && signal_) signal_();
    }

    uint32_t *word_;
    std::function<void()> signal_;  // for a driver whose streams cannot watch a word
    std::mutex mutex_;
    std::condition_variable wake_;
    std::thread timer_;
};

}  // namespace cistern::test
