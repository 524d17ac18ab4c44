// Copying and filling arrays, and keeping the two sides of a mirrored one in step.
#include <cistern/cistern.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "src/arrays/array.hpp"
#include "src/core/base/error.hpp"
#include "src/core/base/log.hpp"
#include "src/core/pool/pool.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::arrays {

using namespace core;

namespace {

constexpr int32_t both_sides = CISTERN_SIDE_HOST | CISTERN_SIDE_DEVICE;

void check_side(cistern_side side) {
    if (side != CISTERN_SIDE_HOST && side != CISTERN_SIDE_DEVICE)
        throw Error{CISTERN_INVALID_ARGUMENT, "the side must be the host or the device"};
}

int32_t without_conflict(int32_t modified) {
    if (modified != both_sides) return modified;
    throw Error{CISTERN_BUSY,
                "both the host's and the device's side were modified; sync a side before changing "
                "it, or override the other's changes"};
}

const void *newer_side(const cistern_array &array) {
    return without_conflict(array.modified) == CISTERN_SIDE_HOST ? array.host : array.device.data;
}

void note_written(cistern_array &array) {
    if (array.is_mirrored) array.modified = CISTERN_SIDE_DEVICE;
}

const cistern_provider &provider_of(const cistern_array &array) {
    return *array.device.pool->provider;
}

void wait_for_one(const cistern_array &array, void *stream) {
    const cistern_status status = cistern_stream_synchronize(array.device.pool, stream);
    if (stream != nullptr || status != CISTERN_INVALID_ARGUMENT) check(status);
    if (array.host != nullptr) check(wait_for_registrar(array.host, array.bytes, stream));
}

// For the array's own stream, and the one that the call was given.
void wait(const cistern_array &array, void *stream) {
    if (array.has_stream) wait_for_one(array, array.stream);
    if (!array.has_stream || (stream != nullptr && stream != array.stream))
        wait_for_one(array, stream);
    record(array, stream);
}

// What is queued on the later stream from now on follows the earlier one's work so far. Where there
// is no default stream, NULL is none.
cistern_status order(const cistern_array &array, void *earlier, void *later) {
    if (earlier == later) return CISTERN_OK;
    // Copies of registered memory are on the registrar's streams.
    const ProviderReference registrar =
        is_present(provider_of(array).streams) || array.host == nullptr
            ? nullptr
            : find_registered(array.host, array.bytes).registrar;
    const auto &ops = (registrar != nullptr ? *registrar : provider_of(array)).streams;
    if (!is_present(ops)) return CISTERN_OK;
    void *event = nullptr;
    cistern_status status = ops.create_event(ops.state, earlier, &event);
    if (status == CISTERN_OK) status = ops.record_event(ops.state, event, earlier);
    if (status == CISTERN_OK) status = ops.wait_event(ops.state, later, event);
    if (event != nullptr)
        insist("an event is left over", [&] { return ops.destroy_event(ops.state, event); });
    return status == CISTERN_INVALID_ARGUMENT && (earlier == nullptr || later == nullptr)
               ? CISTERN_OK
               : status;
}

// Where there is no default stream, NULL is none.
void record_on_both(const cistern_array &array, void *stream) {
    for (const Copy *copy : {&array.device, &array.mirror}) {
        if (copy->data == nullptr || (copy->pool != array.device.pool &&
                                      !share_driver(*copy->pool->provider, provider_of(array))))
            continue;
        const cistern_status status = cistern_record_stream(copy->data, stream);
        if (stream != nullptr || status != CISTERN_INVALID_ARGUMENT) check(status);
    }
}

// For a stream that is about to use the array. A graph is in order with the stream that launches
// it.
void follow(const cistern_array &array, void *stream) {
    const cistern_status status =
        array.has_stream ? order(array, array.stream, stream) : CISTERN_OK;
    if (status != CISTERN_UNSUPPORTED) check(status);
    record(array, stream);
}

// A stream is one driver's, and with two it is the source's.
bool shares_streams(const cistern_array &dst, const cistern_array &src) {
    return !is_present(provider_of(src).streams) ||
           provider_of(dst).scope == provider_of(src).scope;
}

constexpr std::array element_names{"other", "logical", "integer", "unsigned", "real", "complex"};

size_t element_of(const cistern_shape &shape) {
    const auto element = static_cast<size_t>(shape.element);
    return element < element_names.size() ? element : 0;
}

std::span<const int64_t> extents_of(const cistern_shape &shape) {
    return {shape.extents, static_cast<size_t>(shape.rank)};
}

// Empty where both layouts are the same bytes.
std::string_view layout_of(const cistern_shape &shape) {
    if (std::ranges::count_if(extents_of(shape), [](int64_t extent) { return extent > 1; }) < 2)
        return "";
    return shape.is_column_major != 0 ? ", column-major" : ", row-major";
}

std::string text_of(const cistern_shape &shape) {
    std::string text =
        std::to_string(shape.element_bytes) + "-byte " + element_names.at(element_of(shape)) + " (";
    for (int64_t at = 0; at < shape.rank; ++at)
        text.append(at == 0 ? "" : ", ").append(std::to_string(shape.extents[at]));
    return text.append(")").append(layout_of(shape));
}

void check_alike(cistern_array *dst, cistern_array *src) {
    const cistern_shape &to = checked(dst).shape;
    const cistern_shape &from = checked(src).shape;
    if (to.element_bytes == from.element_bytes && element_of(to) == element_of(from) &&
        std::ranges::equal(extents_of(to), extents_of(from)) && layout_of(to) == layout_of(from))
        return;
    throw Error{CISTERN_INVALID_ARGUMENT, "cannot copy " + text_of(from) + " to " + text_of(to)};
}

void check_size(cistern_array *array, size_t size) {
    if (size == checked(array).bytes) return;
    throw Error{CISTERN_INVALID_ARGUMENT, "the array has " + std::to_string(array->bytes) +
                                              " bytes, and the other side " + std::to_string(size)};
}

bool is_stale(const cistern_array &array, cistern_side side) {
    return without_conflict(array.modified) == (both_sides ^ side);
}

void copy_to(const cistern_array &array, cistern_side side) {
    if (array.mirror.data == nullptr) return;
    check(side == CISTERN_SIDE_HOST ? cistern_copy(array.host, array.device.data, array.bytes)
                                    : cistern_copy(array.device.data, array.host, array.bytes));
}

void sync(cistern_array &array, cistern_side side, void *stream) {
    check_side(side);
    if (side == CISTERN_SIDE_HOST && array.host == nullptr)
        throw Error{CISTERN_UNSUPPORTED, "the array is on the device alone; mirror it, or copy it"};
    const bool needs_copy = is_stale(array, side);
    if (side == CISTERN_SIDE_HOST || (needs_copy && array.mirror.data != nullptr)) {
        wait(array, stream);
    } else if (stream != nullptr) {
        follow(array, stream);
    }
    if (!needs_copy) return;
    copy_to(array, side);
    array.modified = 0;
}

// Each array's own stream is ordered with the copy both ways; with no stream named, the default
// stream too, for an array that has no other.
void copy_async(cistern_array &dst, const cistern_array &src, void *named) {
    const void *from = newer_side(src);
    if (&dst == &src) return;
    if (is_present(provider_of(dst).streams) && !shares_streams(dst, src))
        throw Error{CISTERN_UNSUPPORTED,
                    "no stream is of both arrays' drivers; use cistern_array_copy"};
    void *stream = named != nullptr ? named : dst.stream != nullptr ? dst.stream : src.stream;
    const std::array<const cistern_array *, 2> both{&dst, &src};
    const auto takes_part = [named](const cistern_array *array) {
        return named == nullptr || array->has_stream;
    };
    for (const cistern_array *array : both) {
        if (takes_part(array)) check(order(*array, array->stream, stream));
        record(*array, stream);
    }
    check(cistern_copy_async(dst.device.data, from, dst.bytes, stream));
    note_written(dst);
    for (const cistern_array *array : both) {
        if (takes_part(array) && order(*array, stream, array->stream) != CISTERN_OK)
            wait_for_one(*array, stream);
    }
}

}  // namespace

// The release itself follows the default stream, unless the array has another.
void record(const cistern_array &array, void *stream) {
    if (stream != nullptr) record_on_both(array, stream);
}

void copy_if_stale(const cistern_array &array, cistern_side side) {
    if (!is_stale(array, side)) return;
    wait(array, nullptr);
    copy_to(array, side);
}

}  // namespace cistern::arrays

using namespace cistern::arrays;

cistern_status cistern_array_modify(cistern_array *array, cistern_side side, int32_t overrides) {
    return guarded_as(__func__, [&] {
        check_side(side);
        if (!checked(array).is_mirrored) return;
        without_conflict(overrides != 0 ? array->modified = side : array->modified |= side);
    });
}

cistern_status cistern_array_record_stream(cistern_array *array, void *stream) {
    return guarded_as(__func__, [&] {
        follow(checked(array), stream);
        if (stream == nullptr && array->stream != nullptr) record_on_both(*array, nullptr);
    });
}

cistern_status cistern_array_sync(cistern_array *array, cistern_side side, void *stream) {
    return guarded_as(__func__, [&] { sync(checked(array), side, stream); });
}

cistern_status cistern_array_copy(cistern_array *dst, cistern_array *src, void *stream) {
    return guarded_as(__func__, [&] {
        check_alike(dst, src);
        const void *from = newer_side(*src);
        if (dst == src) return;
        wait(*src, stream);
        wait(*dst, shares_streams(*dst, *src) ? stream : nullptr);
        check(cistern_copy(dst->device.data, from, dst->bytes));
        note_written(*dst);
    });
}

cistern_status cistern_array_copy_async(cistern_array *dst, cistern_array *src, void *stream) {
    return guarded_as(__func__, [&] {
        check_alike(dst, src);
        copy_async(*dst, *src, stream);
    });
}

cistern_status cistern_array_write(cistern_array *dst, const void *src, size_t size, void *stream) {
    return guarded_as(__func__, [&] {
        check_size(dst, size);
        wait(*dst, stream);
        if (src != dst->device.data) check(cistern_copy(dst->device.data, src, size));
        note_written(*dst);
    });
}

cistern_status cistern_array_read(cistern_array *src, void *dst, size_t size, void *stream) {
    return guarded_as(__func__, [&] {
        check_size(src, size);
        const void *from = newer_side(*src);
        wait(*src, stream);
        if (dst != from) check(cistern_copy(dst, from, size));
    });
}

cistern_status cistern_array_fill(cistern_array *dst, const void *value, void *stream) {
    return guarded_as(__func__, [&] {
        wait(checked(dst), stream);
        check(cistern_fill(dst->device.data, value, dst->shape.element_bytes, dst->bytes));
        note_written(*dst);
    });
}
