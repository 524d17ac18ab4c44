#include "src/core/block/call_sites.hpp"

#include <algorithm>
#include <utility>

namespace cistern::core {
namespace {

constinit thread_local const Stack *stack_in_hand = nullptr;

void add_call_sites(cistern_pool &pool) {
    if (pool.settings.needs_call_sites) pool.extensions.ensure<CallSites>(pool);
}

}  // namespace

constinit ExtensionType CallSites::type{
    .open = add_call_sites, .lock = &stacks_lock, .lock_rank = LockRank::in_query};

const Stack *CallSites::in_hand() {
    return stack_in_hand;
}

// With no memory to note it in, a block has no site.
template <typename Call>
cistern_status CallSites::adding(size_t size, void *const *ptr, Call call) {
    const Stack *stack = current_stack();
    const Stack *outer = std::exchange(stack_in_hand, stack);
    const cistern_status status = call();
    stack_in_hand = outer;
    if (status != CISTERN_OK) return status;
    const std::lock_guard lock{stacks_lock};
    try {
        blocks_.insert_or_assign(*ptr, Block{size, stack});
    } catch (const std::bad_alloc &) {
        // As above.
    }
    return status;
}

// The entry goes first, since another thread may get the address at once.
template <typename Call>
cistern_status CallSites::removing(const void *ptr, Call call) {
    std::unique_lock lock{stacks_lock};
    Blocks::node_type entry = blocks_.extract(ptr);
    lock.unlock();
    const cistern_status status = call();
    if (status == CISTERN_OK) return status;
    lock.lock();
    blocks_.insert(std::move(entry));
    return status;
}

cistern_status CallSites::alloc(void *thread, size_t size, size_t alignment, Order order,
                                void **ptr) {
    return adding(size, ptr, [&] { return Layer::alloc(thread, size, alignment, order, ptr); });
}

cistern_status CallSites::alloc_in_partition(void *partition, size_t size, size_t alignment,
                                             const cistern_range *range, void **ptr) {
    return adding(size, ptr, [&] {
        return Layer::alloc_in_partition(partition, size, alignment, range, ptr);
    });
}

cistern_status CallSites::free(void *thread, const cistern_range *range, void *ptr, Order order) {
    return removing(ptr, [&] { return Layer::free(thread, range, ptr, order); });
}

cistern_status CallSites::resize(void *thread, const cistern_range *range, void **ptr,
                                 const cistern_resize *request) {
    const auto resize_inner = [&] { return Layer::resize(thread, range, ptr, request); };
    return removing(*ptr, [&] { return adding(request->size, ptr, resize_inner); });
}

cistern_status CallSites::reset() {
    CISTERN_TRY(Layer::reset());
    const std::lock_guard lock{stacks_lock};
    blocks_.clear();
    return CISTERN_OK;
}

std::vector<std::string> CallSites::holders() const {
    const auto add = [](Holding &sum, Holding part) {
        sum = {sum.blocks + part.blocks, sum.bytes + part.bytes};
    };
    std::map<const Stack *, Holding, std::less<>,
             BookkeepingAllocator<std::pair<const Stack *const, Holding>>>
        by_stack;
    {
        const std::lock_guard lock{stacks_lock};
        for (const auto &[base, block] : blocks_) add(by_stack[block.stack], {1, block.size});
    }
    std::map<std::string, Holding> by_site;
    std::vector<const Stack *> stacks;
    stacks.reserve(by_stack.size());
    for (const auto &[stack, holding] : by_stack) stacks.push_back(stack);
    const std::vector<std::string> sites = sites_of(stacks);
    for (size_t at = 0; at < sites.size(); ++at) add(by_site[sites[at]], by_stack[stacks[at]]);
    std::vector<std::pair<std::string, Holding>> sorted{by_site.begin(), by_site.end()};
    std::ranges::sort(sorted, [](const auto &left, const auto &right) {
        return std::tie(right.second.bytes, left.first) < std::tie(left.second.bytes, right.first);
    });
    std::vector<std::string> lines;
    lines.reserve(sorted.size());
    for (const auto &[site, holding] : sorted)
        lines.push_back(kit::SizeText{holding.bytes}.c_str() +
                        (" in " + std::to_string(holding.blocks)) +
                        (holding.blocks == 1 ? " block from " : " blocks from ") + site);
    // With no stack at all, as on Windows, the sum has been said already.
    if (stacks == std::vector<const Stack *>{nullptr}) lines.clear();
    return lines;
}

void CallSites::append_holders() const {
    constexpr size_t most = 3;
    std::vector<std::string> largest;
    {
        const KeptMessage kept;
        guarded([&] { largest = holders(); });
    }
    largest.resize(std::min(largest.size(), most));
    for (const std::string &line : largest)
        fail(CISTERN_OK, "%s; %s", cistern_last_error(), line.c_str());
}

void CallSites::refused(size_t /*size*/, size_t /*alignment*/, Order /*order*/) {
    const auto site = site_of(current_stack());
    if (site[0] != '\0') fail(CISTERN_OK, "%s; asked for in %s", cistern_last_error(), site.data());
    append_holders();
}

}  // namespace cistern::core
