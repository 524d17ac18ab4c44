// The heap's data structures alone, against plain references.
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <random>
#include <vector>

#include "pools/heap/space/free_bins.hpp"
#include "pools/heap/space/size_class.hpp"
#include "src/support/hash_map.hpp"

namespace cistern::heap {
namespace {

TEST(SizeClasses, EachSizeGetsTheSmallestClassThatHoldsIt) {
    for (size_t size = 1; size <= largest_small_bytes; ++size) {
        const SizeClass size_class = class_of(size);
        ASSERT_LT(size_class, class_count);
        ASSERT_GE(size_of(size_class), size);
        ASSERT_TRUE(size_class == 0 || size_of(size_class - 1) < size) << size;
        ASSERT_LE(size_of(size_class), size + std::max<size_t>(15, size / 4));
    }
}

TEST(SizeClasses, KeepTheAlignmentOfTheSize) {
    for (size_t alignment = 16; alignment <= largest_small_bytes; alignment *= 2) {
        for (size_t size = alignment; size <= largest_small_bytes; size += alignment) {
            ASSERT_EQ(size_of(class_of(size)) % alignment, 0U) << size << " at " << alignment;
        }
    }
}

TEST(FreeBins, FindAFitWithinABinOfTheBest) {
    std::mt19937_64 random{1};
    const auto any_size = [&] {
        return (random() % (size_t{1} << (random() % 39)) + 1) * unit_bytes;
    };
    std::vector<Span> spans(300);
    std::multimap<size_t, Span *> by_size;
    FreeBins bins;
    const auto insert = [&](Span *span) {
        span->size = any_size();
        bins.insert(span);
        by_size.emplace(span->size, span);
    };
    for (Span &span : spans) insert(&span);

    for (int round = 0; round < 20000; ++round) {
        const size_t size = any_size();
        Span *found = bins.find(size);
        // A span this much larger is in a later bin, so it cannot be overlooked.
        const auto sure = by_size.lower_bound(size + size / 32 + unit_bytes);
        if (found == nullptr) {
            ASSERT_EQ(sure, by_size.end()) << size;
            continue;
        }
        ASSERT_GE(found->size, size);
        if (sure != by_size.end()) {
            ASSERT_LE(found->size, sure->first + sure->first / 32);
        }
        bins.remove(found);
        auto entry = by_size.lower_bound(found->size);
        while (entry->second != found) ++entry;
        by_size.erase(entry);
        insert(found);
    }
}

TEST(FreeBins, PreferTheExactSize) {
    constexpr size_t size = size_t{100} << 20;
    std::vector<Span> spans{
        {.size = size + unit_bytes}, {.size = size}, {.size = size - unit_bytes}};
    FreeBins bins;
    for (Span &span : spans) bins.insert(&span);
    EXPECT_EQ(bins.find(size), &spans[1]);
}

TEST(HashMap, AgreesWithAnOrderedMap) {
    cistern_services services{};
    services.bookkeeping_alloc = [](size_t size) { return std::calloc(1, size); };
    services.bookkeeping_free = [](void *ptr, size_t) { std::free(ptr); };
    support::HashMap<int> map{services};
    std::map<uint64_t, int *> reference;
    std::vector<int> values(16);
    std::mt19937_64 random{2};
    for (int round = 0; round < 50000; ++round) {
        const uint64_t key = random() % 500 * 256;
        ASSERT_EQ(map.find(key), reference.contains(key) ? reference[key] : nullptr);
        if (random() % 2 == 0) {
            ASSERT_EQ(map.prepare(), CISTERN_OK);
            map.set(key, reference[key] = &values[random() % values.size()]);
        } else if (reference.erase(key) != 0) {
            map.erase(key);
        }
        ASSERT_EQ(map.size(), reference.size());
    }
}

}  // namespace
}  // namespace cistern::heap
