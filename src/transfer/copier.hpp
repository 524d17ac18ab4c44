// Who carries out a copy or a fill.
#pragma once

#include <cstring>

#include "src/core/provider/streams.hpp"
#include "src/support/immovable.hpp"
#include "src/transfer/operand.hpp"

namespace cistern::core {

// Where the steps of one transfer run: on a provider's stream, or at once on the host.
class Copier : support::Immovable {
public:
    Copier(const Operand &operand, Order order) : done_on_return_{!order} {
        cistern_provider *provider = operand.provider;
        if (provider == nullptr || (operand.kind == CISTERN_MEMORY_PINNED && !order)) return;
        if (is_present(provider->transfers) && operand.uniform_bytes == SIZE_MAX) {
            provider_ = provider;
            stream_ = order ? *order : own_stream(*provider);
            migrates_whole_ = operand.kind == CISTERN_MEMORY_MANAGED &&
                              (provider->info.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0;

        } else if (operand.kind == CISTERN_MEMORY_DEVICE) {
            throw Error{
                CISTERN_UNSUPPORTED,
                provider->name + " cannot copy or fill, and the host cannot reach its memory"};
        } else if (order && is_present(provider->streams)) {
            check(provider->streams.synchronize_stream(provider->streams.state, *order));
        }
    }

    // After a failure, what was queued must not land on memory that the caller has freed since.
    ~Copier() {
        if (done_on_return_ && provider_ != nullptr && std::uncaught_exceptions() != 0) {
            provider_->streams.synchronize_stream(provider_->streams.state, stream_);
        }
    }

    [[nodiscard]] bool is_host() const { return provider_ == nullptr; }

    void copy(void *dst, const void *src, size_t size) const {
        if (is_host()) {
            std::memcpy(dst, src, size);
        } else {
            check(provider_->transfers.copy(provider_->transfers.state, dst, src, size, stream_));
        }
    }

    // One side is plain host memory. Where the other must migrate first, a wait on another thread
    // can make Intel's driver free its record of the plain side in the middle of the copy.
    void copy_plain(void *dst, const void *src, size_t size) const {
        if (!migrates_whole_) return copy(dst, src, size);
        wait();
        std::memcpy(dst, src, size);
    }

    // False if the driver cannot, and the host may stand in for it.
    bool copy_peer(void *dst, const cistern_provider &source, const void *src, size_t size) const {
        const auto &ops = provider_->transfers;
        const cistern_status status =
            ops.copy_peer(ops.state, dst, source.transfers.state, src, size, stream_);
        if (status != CISTERN_UNSUPPORTED || !done_on_return_) check(status);
        return status == CISTERN_OK;
    }

    void fill(void *dst, char value, size_t size) const {
        if (is_host()) {
            std::memset(dst, value, size);
        } else {
            const auto &ops = provider_->transfers;
            check(ops.fill(ops.state, dst, &value, 1, size, stream_));
        }
    }

    // False if this copier cannot repeat the pattern there.
    bool try_fill(void *dst, const char *pattern, size_t pattern_size, size_t size) const {
        if (pattern_size == 1) {
            fill(dst, *pattern, size);
            return true;
        }
        if (is_host() || 4 % pattern_size != 0 ||
            reinterpret_cast<uintptr_t>(dst) % pattern_size != 0)
            return false;
        const auto &ops = provider_->transfers;
        const cistern_status status =
            ops.fill(ops.state, dst, pattern, pattern_size, size, stream_);
        if (status != CISTERN_UNSUPPORTED) check(status);
        return status == CISTERN_OK;
    }

    [[nodiscard]] bool queues_host_copies() const {
        return !is_host() && (provider_->info.flags & CISTERN_PROVIDER_QUEUES_HOST_COPIES) != 0;
    }

    void check_can_wait() const {
        const cistern_status status =
            provider_->streams.query_stream(provider_->streams.state, stream_);
        if (status != CISTERN_BUSY) check(status);
    }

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
        check(create_transfer_stream(provider, &created));
        if (provider.transfer_stream.compare_exchange_strong(current, created)) return created;
        provider.streams.destroy_stream(provider.streams.state, created);
        return current;
    }

    cistern_provider *provider_ = nullptr;
    void *stream_ = nullptr;
    bool done_on_return_;
    bool migrates_whole_ = false;
};

}  // namespace cistern::core
