#include <cistern/transfer.h>

#include <algorithm>
#include <cstring>

#include "src/transfer/copier.hpp"

namespace cistern::core {
namespace {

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

bool is_one_device(const cistern_provider &one, const cistern_provider &other) {
    return &lowest(one) == &lowest(other) ||
           (share_driver(one, other) && one.info.device == other.info.device);
}

// False if no driver can do it.
bool copy_between_peers(void *dst, const Operand &to, const void *src, const Operand &from,
                        size_t size, Order order) {
    if (!share_driver(*to.provider, *from.provider) ||
        to.provider->transfers.copy_peer != from.provider->transfers.copy_peer)
        return false;
    const Copier copier{to, order};
    if (!copier.copy_peer(dst, *from.provider, src, size)) return false;
    copier.finish();
    return true;
}

void copy_through_host(char *dst, const Operand &to, const char *src, const Operand &from,
                       size_t size) {
    constexpr size_t staging_bytes = size_t{4} << 20;
    std::vector<char> staging(std::min(size, staging_bytes));
    const Copier reader{from, std::nullopt};
    const Copier writer{to, std::nullopt};
    for (size_t done = 0; done < size; done += staging.size()) {
        const size_t step = std::min(size - done, staging.size());
        reader.copy(staging.data(), src + done, step);
        reader.wait();
        writer.copy(dst + done, staging.data(), step);
        writer.wait();
    }
}

void refuse_overlap(const void *dst, const void *src, size_t size, const char *function) {
    const auto [low, high] =
        std::minmax({reinterpret_cast<uintptr_t>(dst), reinterpret_cast<uintptr_t>(src)});
    if (high - low >= size) return;
    check(fail(CISTERN_INVALID_ARGUMENT, "%s: the %zu bytes at dst (%p) and at src (%p) overlap",
               function, size, dst, src));
}

void copy_uniform(char *dst, const Operand &to, const char *src, const Operand &from, size_t size,
                  Order order, const char *function) {
    if (to.kind == CISTERN_MEMORY_DEVICE && from.kind == CISTERN_MEMORY_DEVICE &&
        !is_one_device(*to.provider, *from.provider)) {
        if (copy_between_peers(dst, to, src, from, size, order)) return;
        if (order) {
            check(fail(CISTERN_UNSUPPORTED,
                       "%s: no stream reaches the memory of both %s and %s; use cistern_copy",
                       function, from.provider->name.c_str(), to.provider->name.c_str()));
        }
        copy_through_host(dst, to, src, from, size);
        return;
    }
    const Copier copier{remoteness(from) > remoteness(to) ? from : to, order};
    const bool has_plain_side = to.provider == nullptr || from.provider == nullptr;
    has_plain_side ? copier.copy_plain(dst, src, size) : copier.copy(dst, src, size);
    // Later transfers of plain host memory ignore the stream, so none may be left queued.

    if (has_plain_side && copier.queues_host_copies()) {
        copier.wait();
    } else {
        copier.finish();
    }
}

// A driver refuses a range that crosses the edge of a registration, so that is copied in parts.
void copy(char *dst, const char *src, size_t size, Order order, const char *function) {
    for (size_t step = size; size != 0;) {
        const Operand to = inspect(dst, step, function, "dst");
        const Operand from = inspect(src, step, function, "src");
        refuse_overlap(dst, src, step, function);
        if (const size_t uniform = std::min(to.uniform_bytes, from.uniform_bytes); uniform < step) {
            step = uniform;
            continue;
        }
        copy_uniform(dst, to, src, from, step, order, function);
        dst += step;
        src += step;
        step = size -= step;
    }
}

// The length of the shortest of 1, 2 and 4 bytes whose repeats make the pattern; else its own.
size_t shortest_period(const char *pattern, size_t size) {
    for (size_t period = 1; period <= 4 && size % period == 0; period *= 2) {
        if (std::memcmp(pattern, pattern + period, size - period) == 0) return period;
    }
    return size;
}

// The pattern must have been read on return, but a queued copy reads its source late.
void write_once(const Copier &copier, char *dst, const char *pattern, size_t size, Order order) {
    constexpr size_t longest_bytewise = 256;
    if (copier.is_host()) {
        std::memmove(dst, pattern, size);
    } else if (order && size <= longest_bytewise) {
        for (size_t index = 0; index < size; ++index) copier.fill(dst + index, pattern[index], 1);
    } else {
        // A capture would keep the pattern's address. Asking after the stream refuses one.
        if (order) copier.check_can_wait();
        copier.copy_plain(dst, pattern, size);
        if (order) copier.wait();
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
    const Copier copier{target, order};
    const size_t period = shortest_period(pattern, pattern_size);
    if (!copier.try_fill(dst, pattern, period, size)) {
        write_once(copier, dst, pattern, period, order);
        for (size_t done = period; done < size; done *= 2) {
            copier.copy(dst + done, dst, std::min(done, size - done));
        }
    }
    copier.finish();
}

cistern_status guarded_copy(void *dst, const void *src, size_t size, Order order,
                            const char *function) {
    const auto attempt = [&] {
        copy(static_cast<char *>(dst), static_cast<const char *>(src), size, order, function);
    };
    return ExclusiveAccess::in_turn([&] { return guarded(attempt); });
}

cistern_status guarded_fill(void *dst, const void *pattern, size_t pattern_size, size_t size,
                            Order order, const char *function) {
    const auto attempt = [&] {
        fill(static_cast<char *>(dst), static_cast<const char *>(pattern), pattern_size, size,
             order, function);
    };
    return ExclusiveAccess::in_turn([&] { return guarded(attempt); });
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_copy(void *dst, const void *src, size_t size) {
    return guarded_copy(dst, src, size, std::nullopt, __func__);
}

cistern_status cistern_copy_async(void *dst, const void *src, size_t size, void *stream) {
    return guarded_copy(dst, src, size, stream, __func__);
}

cistern_status cistern_fill(void *dst, const void *pattern, size_t pattern_size, size_t size) {
    return guarded_fill(dst, pattern, pattern_size, size, std::nullopt, __func__);
}

cistern_status cistern_fill_async(void *dst, const void *pattern, size_t pattern_size, size_t size,
                                  void *stream) {
    return guarded_fill(dst, pattern, pattern_size, size, stream, __func__);
}
