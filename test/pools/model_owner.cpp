// What the model's owners do with their blocks, from the first write to the free.
#include "test/pools/model.hpp"

namespace cistern::test {

// In any of the ways that the block's pending work allows.
void Model::free_block(Entry &entry) {
    auto &[ptr, block] = entry;
    if (block.has_work && below(4) != 0) {
        last_use(entry);
        EXPECT_OK(cistern_free_async(ptr, block.user.value_or(nullptr)));
    } else {
        below(4) == 0 ? wait_for(block) : hand_to_pool(entry);
        EXPECT_OK(below(2) == 0 ? cistern_free(ptr) : cistern_free_async(ptr, any_stream()));
    }
    forget(ptr);
}

void Model::sample(const Entry &entry) {
    const auto &[ptr, block] = entry;
    if (!block.tag || !block.user) return;
    for (const size_t offset : {size_t{0}, below(block.size), block.size - 1}) {
        if (expected_samples_.size() == sample_capacity) return;
        char *place = samples_ + expected_samples_.size();
        expected_samples_.push_back(static_cast<char>(*block.tag));
        EXPECT_OK(cistern_copy_async(place, ptr + offset, 1, *block.user));
    }
}

void Model::write(Entry &entry, uint8_t value) {
    auto &[ptr, block] = entry;
    EXPECT_OK(cistern_fill_async(ptr, &value, 1, block.size, block.user.value_or(nullptr)));
    block.tag = value;
    block.has_work = true;
}

void Model::last_use(Entry &entry) {
    sample(entry);
    write(entry, scribble);
}

// Ends the owner's work, and leaves it to the pool to wait for it. All that remains is to free it.
void Model::hand_to_pool(Entry &entry) {
    auto &[ptr, block] = entry;
    if (!block.has_work) return;
    if (!block.recorded && below(2) == 0) record_user(entry);
    last_use(entry);
    if (!block.recorded) record_user(entry);
    block.has_work = false;
    block.tag.reset();
    block.user.reset();
    block.spent = true;
}

void Model::record_user(Entry &entry) {
    EXPECT_OK(cistern_record_stream(entry.first, entry.second.user.value_or(nullptr)));
    entry.second.recorded = true;
}

void Model::wait_for(Block &block) {
    if (gpu_ != nullptr && block.user) gpu_->synchronize(*block.user);
    block.user.reset();
    block.has_work = block.recorded = false;
}

}  // namespace cistern::test
