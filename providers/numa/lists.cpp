#include "providers/numa/lists.hpp"

#include <charconv>
#include <cstdio>

namespace cistern::numa {
namespace {

void skip_blanks(std::string_view &text) {
    while (text.starts_with(' ')) text.remove_prefix(1);
}

bool take_number(std::string_view &text, unsigned &number) {
    skip_blanks(text);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    skip_blanks(text);
    return error == std::errc{} && number < most_nodes;
}

bool take_sign(std::string_view &text, char sign) {
    if (!text.starts_with(sign)) return false;
    text.remove_prefix(1);
    return true;
}

}  // namespace

bool Numbers::parse(std::string_view text) {
    do {
        unsigned first = 0;
        if (!take_number(text, first)) return false;
        unsigned last = first;
        if (take_sign(text, '-') && !take_number(text, last)) return false;
        if (last < first || last - first >= values.size() - count) return false;
        while (first <= last) add(first++);
    } while (take_sign(text, ','));
    return text.empty();
}

NodeSet Numbers::as_set() const {
    NodeSet set;
    for (const unsigned node : *this) set.add(node);
    return set;
}

ListText::ListText(const Numbers &numbers) {
    size_t used = 0;
    for (const unsigned *next = numbers.begin(); next != numbers.end() && used < text_.size();) {
        const unsigned first = *next;
        unsigned last = *next++;
        while (next != numbers.end() && *next == last + 1) last = *next++;
        const char *comma = used == 0 ? "" : ",";
        char *place = &text_[used];
        const size_t room = text_.size() - used;
        used += static_cast<size_t>(
            first == last ? std::snprintf(place, room, "%s%u", comma, first)
                          : std::snprintf(place, room, "%s%u-%u", comma, first, last));
    }
}

}  // namespace cistern::numa
