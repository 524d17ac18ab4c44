#include "providers/os/extents.hpp"

#include <algorithm>
#include <mutex>

namespace cistern::os {

Extents::~Extents() {
    for (Hole *hole : {holes_, spare_}) {
        while (hole != nullptr) kit::destroy(services_, std::exchange(hole, hole->next));
    }
}

cistern_status Extents::open(void *base, size_t size) {
    base_ = static_cast<char *>(base);
    free_bytes_ = size_ = size;
    holes_ = kit::create<Hole>(services_, base_, size, nullptr);
    return holes_ == nullptr ? CISTERN_OUT_OF_MEMORY : CISTERN_OK;
}

cistern_status Extents::take(size_t size, void **ptr) {
    const std::lock_guard lock{lock_};
    size_t longest = 0;
    Hole **link = &holes_;
    for (; *link != nullptr && (*link)->size < size; link = &(*link)->next)
        longest = std::max(longest, (*link)->size);
    Hole *hole = *link;
    if (hole == nullptr) {
        return services_.fail(CISTERN_OUT_OF_MEMORY,
                              "%s of its %s are free, and no more than %s in one piece",
                              kit::SizeText{free_bytes_}.c_str(), kit::SizeText{size_}.c_str(),
                              kit::SizeText{longest}.c_str());
    }
    Hole *spare = hole->size == size ? hole : kit::create<Hole>(services_);
    if (spare == nullptr) return CISTERN_OUT_OF_MEMORY;
    *ptr = hole->start;
    hole->start += size;
    hole->size -= size;
    if (spare == hole) *link = hole->next;
    keep_spare(spare);
    free_bytes_ -= size;
    return CISTERN_OK;
}

void Extents::put_back(void *ptr, size_t size) {
    const std::lock_guard lock{lock_};
    Hole *before = nullptr;
    Hole **link = &holes_;
    for (; *link != nullptr && (*link)->start < ptr; link = &(*link)->next) before = *link;
    Hole *hole = std::exchange(spare_, spare_->next);
    *hole = {static_cast<char *>(ptr), size, *link};
    *link = hole;
    for (Hole *first : {hole, before}) {
        if (first == nullptr || first->next == nullptr ||
            first->start + first->size != first->next->start)
            continue;
        first->size += first->next->size;
        kit::destroy(services_, std::exchange(first->next, first->next->next));
    }
    free_bytes_ += size;
}

}  // namespace cistern::os
