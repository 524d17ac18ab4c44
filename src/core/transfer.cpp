#include <cistern/transfer.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "src/core/operand.hpp"

namespace cistern::core {
namespace {

// The caller's stream; nothing for a call that is done on return.
using Order = std::optional<void *>;

// Where the steps of one transfer run: on a provider's stream, or at once on the host.
class Engine {
public:
    Engine(const Operand &operand, Order order) : done_on_return_{!order} {
        cistern_provider *provider = operand.provider;
        if (provider == nullptr || (operand.kind == CISTERN_MEMORY_PINNED && !order)) return;
        if (is_present(provider->transfers)) {
            provider_ = provider;
            stream_ = order ? *order : own_stream(*provider);
        } else if (operand.kind == CISTERN_MEMORY_DEVICE) {
            throw Error{
                CISTERN_UNSUPPORTED,
                provider->name + " cannot copy or fill, and the host cannot reach its memory"};
        } else if (order && is_present(provider->streams)) {
            check(provider->streams.synchronize_stream(provider->streams.state, *order));
        }
    }

    // After a failure, what was queued must not land on memory that the caller has freed since.
    ~Engine() {
        if (done_on_return_ && provider_ != nullptr && std::uncaught_exceptions() != 0) {
            provider_->streams.synchronize_stream(provider_->streams.state, stream_);
        }
    }

    Engine(const Engine &) = delete;
    Engine &operator=(const Engine &) = delete;

    [[nodiscard]] bool is_host() const { return provider_ == nullptr; }

    void copy(void *dst, const void *src, size_t size) const {
        if (is_host()) {
            std::memcpy(dst, src, size);
        } else {
            check(provider_->transfers.copy(provider_->transfers.state, dst, src, size, stream_));
        }
    }

    // False if the driver cannot.
    bool copy_peer(void *dst, const cistern_provider &source, const void *src, size_t size) const {
        const auto &ops = provider_->transfers;
        const cistern_status status =
            ops.copy_peer(ops.state, dst, source.transfers.state, src, size, stream_);
        if (status != CISTERN_UNSUPPORTED) check(status);
        return status == CISTERN_OK;
    }

    void fill(void *dst, const char *pattern, size_t pattern_size, size_t size) const {
        if (is_host()) {
            std::memset(dst, *pattern, size);
        } else {
            check(provider_->transfers.fill(provider_->transfers.state, dst, pattern, pattern_size,
                                            size, stream_));
        }
    }

    [[nodiscard]] size_t widest_fill_bytes() const { return is_host() ? 1 : 4; }

    void wait() const {
        if (!is_host())
            check(provider_->streams.synchronize_stream(provider_->streams.state, stream_));
    }

    void finish() const {
        if (done_on_return_) wait();
    }

private:
    static void *own_stream(cistern_provider &provider) {
        void *current = provider.transfer_stream;
        if (current != nullptr) return current;
        void *created = nullptr;
        check(provider.streams.create_stream(provider.streams.state, &created));
        if (provider.transfer_stream.compare_exchange_strong(current, created)) return created;
        provider.streams.destroy_stream(provider.streams.state, created);
        return current;
    }

    cistern_provider *provider_ = nullptr;
    void *stream_ = nullptr;
    bool done_on_return_;
};

// The side that the host can reach least decides who copies.
int remoteness(const Operand &operand) {
    switch (operand.kind) {
        case CISTERN_MEMORY_DEVICE:
            return 3;
        case CISTERN_MEMORY_MANAGED:
            return 2;
        case CISTERN_MEMORY_PINNED:
            return 1;
        default:
            return 0;
    }
}

bool share_driver(const cistern_provider &one, const cistern_provider &other) {
    return one.scope != nullptr && one.scope == other.scope;
}

bool is_one_device(const cistern_provider &one, const cistern_provider &other) {
    return &one == &other || (share_driver(one, other) && one.info.device == other.info.device);
}

// False if no driver can do it.
bool copy_between_peers(void *dst, const Operand &to, const void *src, const Operand &from,
                        size_t size, Order order) {
    if (!share_driver(*to.provider, *from.provider) ||
        to.provider->transfers.copy_peer != from.provider->transfers.copy_peer)
        return false;
    const Engine engine{to, order};
    if (!engine.copy_peer(dst, *from.provider, src, size)) return false;
    engine.finish();
    return true;
}

void copy_through_host(char *dst, const Operand &to, const char *src, const Operand &from,
                       size_t size) {
    constexpr size_t staging_bytes = size_t{4} << 20;
    std::vector<char> staging(std::min(size, staging_bytes));
    const Engine reader{from, std::nullopt};
    const Engine writer{to, std::nullopt};
    for (size_t done = 0; done < size; done += staging.size()) {
        const size_t step = std::min(size - done, staging.size());
        reader.copy(staging.data(), src + done, step);
        reader.wait();
        writer.copy(dst + done, staging.data(), step);
        writer.wait();
    }
}

void copy(void *dst, const void *src, size_t size, Order order, const char *function) {
    if (size == 0) return;
    const Operand to = inspect(dst, size, function, "dst");
    const Operand from = inspect(src, size, function, "src");
    const auto [low, high] =
        std::minmax({reinterpret_cast<uintptr_t>(dst), reinterpret_cast<uintptr_t>(src)});
    if (high - low < size) {
        check(fail(CISTERN_INVALID_ARGUMENT,
                   "%s: the %zu bytes at dst (%p) and at src (%p) overlap", function, size, dst,
                   src));
    }
    if (to.kind == CISTERN_MEMORY_DEVICE && from.kind == CISTERN_MEMORY_DEVICE &&
        !is_one_device(*to.provider, *from.provider)) {
        if (copy_between_peers(dst, to, src, from, size, order)) return;
        if (order) {
            check(fail(CISTERN_UNSUPPORTED,
                       "%s: no stream reaches the memory of both %s and %s; use cistern_copy",
                       function, from.provider->name.c_str(), to.provider->name.c_str()));
        }
        copy_through_host(static_cast<char *>(dst), to, static_cast<const char *>(src), from, size);
        return;
    }
    const Engine engine{remoteness(from) > remoteness(to) ? from : to, order};
    engine.copy(dst, src, size);
    engine.finish();
}

// The length of the shortest of 1, 2 and 4 bytes whose repeats make the pattern; else its own.
size_t shortest_period(const char *pattern, size_t size) {
    for (size_t period = 1; period <= 4 && size % period == 0; period *= 2) {
        if (std::memcmp(pattern, pattern + period, size - period) == 0) return period;
    }
    return size;
}

// The pattern must have been read on return, but a queued copy reads its source late.
void write_once(const Engine &engine, char *dst, const char *pattern, size_t size, Order order) {
    constexpr size_t longest_bytewise = 256;
    if (engine.is_host()) {
        std::memmove(dst, pattern, size);
    } else if (order && size <= longest_bytewise) {
        for (size_t index = 0; index < size; ++index)
            engine.fill(dst + index, pattern + index, 1, 1);
    } else {
        engine.copy(dst, pattern, size);
        if (order) engine.wait();
    }
}

void fill(char *dst, const char *pattern, size_t pattern_size, size_t size, Order order,
          const char *function) {
    if (size == 0) return;
    if (pattern == nullptr) check(fail_null(function, "pattern"));
    if (pattern_size == 0 || size % pattern_size != 0) {
        check(fail(CISTERN_INVALID_ARGUMENT, "%s: size %zu is not a multiple of pattern_size %zu",
                   function, size, pattern_size));
    }
    const Operand target = inspect(dst, size, function, "dst");
    const Engine engine{target, order};
    const size_t period = shortest_period(pattern, pattern_size);
    if (engine.widest_fill_bytes() % period == 0 &&
        reinterpret_cast<uintptr_t>(dst) % period == 0) {
        engine.fill(dst, pattern, period, size);
    } else {
        write_once(engine, dst, pattern, period, order);
        for (size_t done = period; done < size; done *= 2) {
            engine.copy(dst + done, dst, std::min(done, size - done));
        }
    }
    engine.finish();
}

cistern_status guarded_fill(void *dst, const void *pattern, size_t pattern_size, size_t size,
                            Order order, const char *function) {
    return guarded([&] {
        fill(static_cast<char *>(dst), static_cast<const char *>(pattern), pattern_size, size,
             order, function);
    });
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_copy(void *dst, const void *src, size_t size) {
    return guarded([&] { copy(dst, src, size, std::nullopt, "cistern_copy"); });
}

cistern_status cistern_copy_async(void *dst, const void *src, size_t size, void *stream) {
    return guarded([&] { copy(dst, src, size, stream, "cistern_copy_async"); });
}

cistern_status cistern_fill(void *dst, const void *pattern, size_t pattern_size, size_t size) {
    return guarded_fill(dst, pattern, pattern_size, size, std::nullopt, __func__);
}

cistern_status cistern_fill_async(void *dst, const void *pattern, size_t pattern_size, size_t size,
                                  void *stream) {
    return guarded_fill(dst, pattern, pattern_size, size, stream, __func__);
}
