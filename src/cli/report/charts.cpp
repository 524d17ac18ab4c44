#include "src/cli/report/charts.hpp"

#include "src/cli/report/plot.hpp"

namespace cistern::cli {
namespace {

using namespace plot;

std::string bin_limit(size_t bin) {
    return round_size(std::exp2(static_cast<double>(bin)));
}

Markup draw_bins(const SizeBins &bins, size_t first, size_t last, Unit unit, const char *title) {
    constexpr double width = 356;
    constexpr double bottom = 180;
    constexpr size_t most_labels = 6;
    const Scale scale{*std::ranges::max_element(bins), unit, bottom};
    Markup svg{
        R"(<svg viewBox="0 0 450 206" role="img" aria-label="{}"><text class="title" x="{}" y="12">{}</text>)",
        {title, left, title}};
    scale.draw(svg, left + width);
    const size_t count = last - first + 1;
    const double pitch = width / static_cast<double>(count);
    const double bar = std::min(pitch * 0.8, 40.0);
    for (size_t bin = first; bin <= last; ++bin) {
        const double middle = left + (static_cast<double>(bin - first) + 0.5) * pitch;
        if ((bin - first) % ((count - 1) / most_labels + 1) == 0)
            draw_tick(svg, middle, bottom, bin_limit(bin));
        if (bins[bin] == 0) continue;
        const double height = std::max(bottom - scale.y(bins[bin]), 1.0);
        svg.add(
            R"(<rect class="requested" x="{}" y="{}" width="{}" height="{}"><title>{} to {}: {}</title></rect>)",
            {middle - bar / 2, bottom - height, bar, height,
             bin == 0 ? "0" : "Over " + bin_limit(bin - 1), bin_limit(bin),
             unit == Unit::bytes ? bytes_text(bins[bin]) : counted(bins[bin], "allocation")});
    }
    svg.add("</svg>");
    return svg;
}

}  // namespace

Markup draw_sizes(const Summary &summary) {
    const SizeBins &counts = summary.allocations_by_size;
    size_t first = 0;
    size_t last = counts.size() - 1;
    while (first < last && counts[first] == 0) ++first;
    while (first < last && counts[last] == 0) --last;
    return Markup{"{}{}",
                  {draw_bins(counts, first, last, Unit::count, "Allocations"),
                   draw_bins(summary.peak_bytes_by_size, first, last, Unit::bytes,
                             "Bytes live at the peak")}};
}

}  // namespace cistern::cli
