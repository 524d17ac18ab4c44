#include "src/core/block/live_blocks.hpp"

#include "src/core/base/abi.hpp"

namespace cistern::core {

std::vector<cistern_block_record> list_blocks(cistern_pool &pool) {
    if (!is_present(pool.walk))
        throw Error{CISTERN_UNSUPPORTED,
                    std::string{"this kind of pool cannot list its blocks; use pool="} +
                        assembly::default_pool.name};
    // The pool is locked over its walk, so the room is made before it.
    struct Found {
        std::vector<cistern_block_record> records;
        size_t count = 0;
    } found;
    const auto note = [](const cistern_block_record *record, void *data) {
        auto &[records, count] = *static_cast<Found *>(data);
        if (++count <= records.size()) records[count - 1] = read_struct(record);
    };
    size_t live_bytes = 0;
    pool.ops.count(pool.state, &found.count, &live_bytes);
    do {
        // Other threads may be allocating.
        found.records.resize(found.count + found.count / 8 + 16);
        found.count = 0;
        pool.walk.walk(pool.state, note, &found);
    } while (found.count > found.records.size());
    found.records.resize(found.count);
    std::ranges::sort(found.records, std::less{}, &cistern_block_record::base);
    return std::move(found.records);
}

}  // namespace cistern::core
