// Header-only C++17 helpers for plugin authors. None of them calls malloc or throws.
#ifndef CISTERN_PLUGIN_KIT_HPP
#define CISTERN_PLUGIN_KIT_HPP

#include <cistern/plugin/plugin.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <new>
#include <thread>
#include <utility>

namespace cistern::kit {

// alignment is a power of two.
constexpr size_t align_up(size_t value, size_t alignment) noexcept {
    return (value + alignment - 1) & ~(alignment - 1);
}

constexpr size_t align_down(size_t value, size_t alignment) noexcept {
    return value & ~(alignment - 1);
}

// Spins, then yields, then sleeps, so that a waiter never starves the thread that it waits for.
template <typename Condition>
void wait_until(Condition condition) noexcept {
    for (size_t round = 0; !condition(); ++round) {
        if (round >= 512) {
            std::this_thread::sleep_for(std::chrono::microseconds(50));
        } else if (round >= 256) {
            std::this_thread::yield();
        }
    }
}

// A mutex that needs no constructor call or destructor, and that a forked child may unlock.
class Lock {
public:
    bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }

    void lock() noexcept {
        if (!try_lock()) contend();
    }

    void unlock() noexcept { held_.store(false, std::memory_order_release); }

private:
    [[gnu::noinline]] void contend() noexcept {
        wait_until([this] { return !held_.load(std::memory_order_relaxed) && try_lock(); });
    }

    std::atomic<bool> held_{false};
};

// An object in bookkeeping memory; null, with the message set, if there is none.
template <typename T, typename... Arguments>
T *create(const cistern_services &services, Arguments &&...arguments) noexcept {
    void *memory = services.bookkeeping_alloc(sizeof(T));
    return memory == nullptr ? nullptr : new (memory) T{std::forward<Arguments>(arguments)...};
}

template <typename T>
void destroy(const cistern_services &services, T *object) noexcept {
    if (object == nullptr) return;
    object->~T();
    services.bookkeeping_free(object, sizeof(T));
}

// A size for a message: "512 B", "6.0 GiB".
class SizeText {
public:
    explicit SizeText(size_t bytes) noexcept {
        if (bytes < 1024) {
            (void)std::snprintf(text_.data(), text_.size(), "%zu B", bytes);
            return;
        }
        const char *prefix = "KMGTPE";
        double value = static_cast<double>(bytes) / 1024;
        for (; value >= 1024; ++prefix) value /= 1024;
        (void)std::snprintf(text_.data(), text_.size(), "%.1f %ciB", value, *prefix);
    }

    [[nodiscard]] const char *c_str() const noexcept { return text_.data(); }

private:
    std::array<char, 24> text_{};
};

}  // namespace cistern::kit

#endif
