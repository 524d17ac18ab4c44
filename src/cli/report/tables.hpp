// What the page and its sections both write.
#pragma once

#include "src/cli/report/markup.hpp"
#include "src/cli/report/summary.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {

inline double ratio(size_t part, size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
}

// The exact figure is a tip.
inline Markup bytes(size_t count) {
    return Markup{R"(<span title="{}">{}</span>)", {counted(count, "byte"), bytes_text(count)}};
}

// bdi keeps a right-to-left label from reordering what is around it.
inline Markup in_quotes(const std::string &text) {
    return Markup{"<bdi>{}</bdi>", {text}};
}

inline void write_table(Markup &page, std::initializer_list<const char *> headings,
                        const Markup &rows) {
    page.add(R"(<div class="wide"><table><tr>)");
    for (const char *heading : headings) page.add("<th>{}</th>", {heading});
    page.add("</tr>\n{}</table></div>\n", {rows});
}

inline Markup share(size_t part, size_t whole) {
    const double percent = whole == 0 ? 0 : 100 * ratio(part, whole);
    return Markup{R"({}%<span class="bar"><i style="width:{}%"></i></span>)",
                  {decimal(percent, 1), percent}};
}

inline Markup name_of(const Holder &holder) {
    return holder.is_size ? Markup{"<em>{}</em>", {holder.name}} : in_quotes(holder.name);
}

// The first few, and then the rest as one.
inline std::vector<Holder> largest_of(std::span<const Holder> holders, size_t most) {
    std::vector<Holder> largest{
        holders.begin(), holders.begin() + static_cast<ptrdiff_t>(std::min(holders.size(), most))};
    if (holders.size() <= most) return largest;
    largest.push_back({counted(holders.size() - most, "other"), true});
    for (const Holder &holder : holders.subspan(most)) largest.back().add(holder);
    return largest;
}

}  // namespace cistern::cli
