#include "src/core/block/usage_report.hpp"

#include <algorithm>
#include <cistern/plugin/kit.hpp>

#include "src/core/block/labels.hpp"

namespace cistern::core {
namespace {

struct Holder {
    ShortName label;
    Holding holding;
};

void append(const char *lead, const char *who, Holding holding) {
    fail(CISTERN_OK, "%s%s%s %s in %zu block%s", cistern_last_error(), lead, who,
         kit::SizeText{holding.bytes}.c_str(), holding.blocks, holding.blocks == 1 ? "" : "s");
}

void take_away(Holding &from, Holding part) {
    from.blocks -= std::min(from.blocks, part.blocks);
    from.bytes -= std::min(from.bytes, part.bytes);
}

}  // namespace

ShortName::ShortName(std::string_view text) {
    const std::string_view ending = text.size() + 3 > text_.size() ? "...\"" : "\"";
    size_t length = std::min(text.size(), text_.size() - 2 - ending.size());
    while (length != 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
    text_[0] = '"';
    char *end = std::replace_copy_if(
        text.begin(), text.begin() + length, &text_[1],
        [](char letter) { return static_cast<unsigned char>(letter) < ' '; }, ' ');
    ending.copy(end, ending.size());
}

std::array<char, 128> title_of(const cistern_pool &pool) {
    std::array<char, 128> title{};
    (void)std::snprintf(title.data(), title.size(), "%.64s%s%s", pool.provider->name.c_str(),
                        pool.settings.name.empty() ? "" : " ",
                        pool.settings.name.empty() ? "" : ShortName{pool.settings.name}.c_str());
    return title;
}

void append_holders(cistern_pool &pool) {
    std::array<Holder, 5> largest{};
    Holding labelled;
    const auto rank = [&](std::string_view label, Holding holding) {
        labelled.blocks += holding.blocks;
        labelled.bytes += holding.bytes;
        auto *place = std::ranges::find_if(
            largest, [&](const Holder &other) { return holding.bytes > other.holding.bytes; });
        if (place == largest.end()) return;
        std::shift_right(place, largest.end(), 1);
        *place = {ShortName{label}, holding};
    };
    Labels::sum(pool, std::cref(rank));
    if (labelled.blocks == 0) return;

    Holding unlabelled;
    pool.ops.count(pool.state, &unlabelled.blocks, &unlabelled.bytes);
    take_away(unlabelled, labelled);
    const char *lead = "; by label: ";
    for (const Holder &holder : largest) {
        if (holder.holding.blocks == 0) break;
        append(std::exchange(lead, ", "), holder.label.c_str(), holder.holding);
        take_away(labelled, holder.holding);
    }
    if (labelled.blocks != 0) append(lead, "other labels", labelled);
    if (unlabelled.blocks != 0) append(lead, "no label", unlabelled);
}

}  // namespace cistern::core
