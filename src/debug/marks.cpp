#include "src/debug/marks.hpp"

#include <algorithm>
#include <span>

#include "src/core/map/address_map.hpp"
#include "src/support/immovable.hpp"

namespace cistern::debug {
namespace {

namespace checker = platform::checker;

// A number that is read before it is written is NaN or -1, and a freed pointer leads nowhere.
constexpr char new_byte = '\xff';
constexpr char freed_byte = '\xdd';
constexpr char guard_byte = '\xfd';

using Bytes = std::span<char>;

// Lowest first, and each with the byte that it should hold.
std::array<std::pair<Bytes, char>, 3> forbidden_parts(const Block &block) {
    return {{{{block.outer(), block.lead_bytes}, guard_byte},
             {{block.base, block.is_live ? 0 : block.size}, freed_byte},
             {{block.base + block.size, block.trail_bytes}, guard_byte}}};
}

// While it lasts, Cistern itself may touch what the program must not.
class Permit : support::Immovable {
public:
    Permit(const Block &block, bool is_watched) : block_{is_watched ? &block : nullptr} {
        tell(checker::allow);
    }
    ~Permit() { tell(checker::forbid); }

private:
    void tell(void (*change)(const void *, size_t)) const {
        if (block_ == nullptr) return;
        for (const auto &[part, value] : forbidden_parts(*block_)) change(part.data(), part.size());
    }

    const Block *block_;
};

void fill(const core::Copier &copier, Bytes part, char value) {
    if (!part.empty()) copier.fill(part.data(), value, part.size());
}

void compare(Bytes bytes, char value, ptrdiff_t offset, Damage &damage) {
    if (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0)
        return;
    const auto differs = [value](char byte) { return byte != value; };
    if (damage.bytes == 0)
        damage.first_offset = offset + (std::ranges::find_if(bytes, differs) - bytes.begin());
    damage.bytes += static_cast<size_t>(std::ranges::count_if(bytes, differs));
}

}  // namespace

core::Copier Marks::copier_for(const Block &block) const {
    const cistern_memory_kind kind = core::kind_at(*pool_.provider, block.base);
    return {{kind, kind == CISTERN_MEMORY_HOST ? nullptr : pool_.provider.get(), nullptr},
            std::nullopt};
}

bool Marks::is_watched(const Block &block) const {
    return has_checker_ && core::kind_at(*pool_.provider, block.base) <= CISTERN_MEMORY_PINNED;
}

void Marks::mark_new(Block &block) const {
    if (writes_) {
        const core::Copier copier = copier_for(block);
        fill(copier, {block.base, block.size}, new_byte);
        copier.finish();
    }
    mark_guards(block);
    if (!is_watched(block)) return;
    block.is_noted = core::find_range(block.base)->outer == nullptr;
    if (block.is_noted) checker::note_alloc(block.base, block.size);
    // Shared memory is written where Memcheck cannot see, as pinned memory is.
    const cistern_provider_info &info = pool_.provider->info;
    const bool is_private =
        info.kind == CISTERN_MEMORY_HOST && (info.flags & CISTERN_PROVIDER_SHARED_MAPPING) == 0;
    (is_private ? checker::allow_unset : checker::allow)(block.base, block.size);
}

void Marks::mark_guards(Block &block) const {
    block.is_marked = false;
    const Permit permit{block, is_watched(block)};
    if (!writes_) return;
    const core::Copier copier = copier_for(block);
    for (const auto &[part, value] : forbidden_parts(block)) fill(copier, part, value);
    copier.finish();
    block.is_marked = true;
}

void Marks::mark_freed(Block &block) const {
    if (std::exchange(block.is_noted, false)) checker::note_free(block.base);
    mark_guards(block);
}

Damage Marks::find_damage(const Block &block) const {
    constexpr size_t most_staged_bytes = size_t{1} << 20;
    Damage damage;
    if (!block.is_marked) return damage;
    const Permit permit{block, is_watched(block)};
    std::vector<char, core::BookkeepingAllocator<char>> staged;
    const core::Copier copier = copier_for(block);
    for (const auto &[part, value] : forbidden_parts(block)) {
        for (size_t done = 0; done < part.size(); done += most_staged_bytes) {
            Bytes bytes = part.subspan(done, std::min(most_staged_bytes, part.size() - done));
            const ptrdiff_t offset = bytes.data() - block.base;
            if (!copier.is_host()) {
                staged.resize(bytes.size());
                copier.copy(staged.data(), bytes.data(), bytes.size());
                copier.wait();
                bytes = staged;
            }
            compare(bytes, value, offset, damage);
        }
    }
    return damage;
}

// A pool of a third party's may keep its books in free memory, so none of it stays forbidden.
void Marks::lift(Block &block) const {
    if (!is_watched(block)) return;
    if (std::exchange(block.is_noted, false)) checker::note_free(block.base);
    checker::allow(block.outer(), block.outer_bytes());
}

}  // namespace cistern::debug
