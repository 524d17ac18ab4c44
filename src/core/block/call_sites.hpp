// The layer that knows where each live block was allocated. A pool has it while it is traced,
// debugged or checked for leaks, and it stands before their layers.
#pragma once

#include <map>
#include <vector>

#include "src/core/block/labels.hpp"
#include "src/core/block/stacks.hpp"
#include "src/core/pool/layer.hpp"

namespace cistern::core {

class CallSites final : public Layer {
public:
    static ExtensionType type;

    using Layer::Layer;

    // Of the allocation that this thread is in; else null.
    static const Stack *in_hand();

    // Each is as "1 KiB in 2 blocks from SITE", the most bytes first. The caller holds no lock.
    // Throws std::bad_alloc.
    [[nodiscard]] std::vector<std::string> holders() const;
    // Adds the largest to this thread's message.
    void append_holders() const;

    cistern_status alloc(void *thread, size_t size, size_t alignment, Order order,
                         void **ptr) override;
    cistern_status alloc_in_partition(void *partition, size_t size, size_t alignment,
                                      const cistern_range *range, void **ptr) override;
    cistern_status free(void *thread, const cistern_range *range, void *ptr, Order order) override;
    cistern_status resize(void *thread, const cistern_range *range, void **ptr,
                          const cistern_resize *request) override;
    cistern_status reset() override;
    void refused(size_t size, size_t alignment, Order order) override;

private:
    struct Block {
        size_t size;
        const Stack *stack;
    };
    using Blocks = std::map<const void *, Block, std::less<>,
                            BookkeepingAllocator<std::pair<const void *const, Block>>>;

    template <typename Call>
    cistern_status adding(size_t size, void *const *ptr, Call call);
    template <typename Call>
    cistern_status removing(const void *ptr, Call call);

    Blocks blocks_;  // guarded by stacks_lock
};

}  // namespace cistern::core
