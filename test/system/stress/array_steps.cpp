// Counted arrays.
#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

using Words = std::vector<uint32_t>;

cistern_array_info describe(cistern_array *array) {
    auto info = sized<cistern_array_info>();
    INSIST(cistern_array_describe, array, &info);
    return info;
}

// Null if there is no room.
cistern_array *create(const World &world, size_t count, std::optional<void *> stream = {}) {
    auto shape = sized<cistern_shape>();
    shape.element_bytes = sizeof(uint32_t);
    shape.rank = 1;
    shape.extents[0] = static_cast<int64_t>(count);
    const Pool &pool = any_of(world.pools);
    const Pool &host = world.any_pool([](const Pool &each) {
        return each.kind != CISTERN_MEMORY_DEVICE && !each.has(",limit=");
    });
    cistern_array *array = nullptr;
    cistern_pool *hosts = one_in(4) ? nullptr : host.handle;
    if (stream) {
        (one_in(2) ? CALL(cistern_array_create_async, pool.handle, &shape, *stream, &array)
                   : CALL(cistern_array_create_mirrored_async, pool.handle, hosts, &shape, *stream,
                          &array))
            .allow({world.out_of_room(pool)});
    } else {
        (one_in(2) ? CALL(cistern_array_create, pool.handle, &shape, &array)
                   : CALL(cistern_array_create_mirrored, pool.handle, hosts, &shape, &array))
            .allow({world.out_of_room(pool)});
    }
    return array;
}

void check(cistern_array *array, const Words &expected, void *stream) {
    Words words(expected.size());
    INSIST(cistern_array_read, array, words.data(), words.size() * sizeof(uint32_t), stream);
    REQUIRE(std::memcmp(words.data(), expected.data(), words.size() * sizeof(uint32_t)) == 0);
}

void change_on_host(cistern_array *array, Words &words, void *stream) {
    void *host = describe(array).host;
    if (host == nullptr) return;
    INSIST(cistern_array_sync, array, CISTERN_SIDE_HOST, stream);
    auto &first = *static_cast<uint32_t *>(host);
    REQUIRE(first == words.front());
    first = words.front() = new_stamp();
    INSIST(cistern_array_modify, array, CISTERN_SIDE_HOST, 0);
    if (one_in(2)) INSIST(cistern_array_sync, array, CISTERN_SIDE_DEVICE, stream);
}

void detach_and_find(cistern_array *array) {
    const cistern_array_info info = describe(array);
    if (info.host == nullptr) return CALL(cistern_array_detach, array).expect(CISTERN_UNSUPPORTED);
    INSIST(cistern_array_detach, array);
    cistern_array *found = nullptr;
    INSIST(cistern_array_find, info.host, info.bytes, 1, &found);
    REQUIRE(found == array);
}

void use_arrays(Worker &worker) {
    Words words(1 + below(size_t{16} << below(10)), new_stamp());
    const size_t bytes = words.size() * sizeof(uint32_t);
    void *stream = worker.any_stream();
    cistern_array *first = create(worker.world, words.size());
    if (first == nullptr) return;
    one_in(2) ? INSIST(cistern_array_fill, first, words.data(), stream)
              : INSIST(cistern_array_write, first, words.data(), bytes, stream);
    change_on_host(first, words, stream);
    if (cistern_array *second = create(worker.world, words.size(), stream)) {
        one_in(2) ? INSIST(cistern_array_copy, second, first, stream)
                  : INSIST(cistern_array_copy_async, second, first, stream);
        worker.world.gpu.synchronize(stream);
        check(second, words, stream);
        INSIST(cistern_array_release, second);
    }
    INSIST(cistern_array_record_stream, first, stream);
    detach_and_find(first);
    INSIST(cistern_array_retain, first);
    cistern_array *anothers = worker.world.arrays.exchange(first);
    INSIST(cistern_array_release, anothers);
    check(first, words, stream);
    INSIST(cistern_array_release, first);
}

}  // namespace

std::span<const Step> array_steps() {
    static constexpr Step steps[]{{"use arrays", use_arrays, 20, true}};
    return steps;
}

}  // namespace cistern::stress
