#include "src/cli/report/charts.hpp"

#include <algorithm>
#include <cmath>

#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

// Every plot has these edges, in the units of its viewBox.
constexpr double left = 70;
constexpr double top = 24;

// A round distance between marks, of which at most count reach most.
double round_step(double most, double count) {
    const double least = most / count;
    const double power = std::pow(10.0, std::floor(std::log10(least)));
    for (const double factor : {1.0, 2.0, 5.0}) {
        if (factor * power >= least) return factor * power;
    }
    return 10 * power;
}

// Exact for the sizes that an axis marks: "2 GiB", "1.25 GiB".
std::string round_size(double bytes) {
    constexpr const char *units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    size_t unit = 0;
    while (bytes >= 1024) {
        bytes /= 1024;
        ++unit;
    }
    std::string text = decimal(bytes, 2);
    text.erase(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.pop_back();
    return text + units[unit];
}

std::string round_count(double count) {
    return grouped(static_cast<uint64_t>(count));
}

// A mark on a horizontal axis.
void draw_tick(Markup &svg, double x, double bottom, const std::string &label) {
    svg.add(R"(<path class="grid" d="M{} {}v5"/><text class="middle" x="{}" y="{}">{}</text>)",
            {x, bottom, x, bottom + 18, label});
}

enum class Unit { bytes, count };

// The vertical axis of a plot.
class Scale {
public:
    Scale(size_t most, Unit unit, double bottom) : unit_(unit), bottom_(bottom) {
        constexpr double most_marks = 6;
        const double reach = std::max(static_cast<double>(most), 1.0);
        step_ =
            std::max(1.0, unit == Unit::bytes ? std::exp2(std::ceil(std::log2(reach / most_marks)))
                                              : round_step(reach, most_marks));
        marks_ = static_cast<int>(std::ceil(reach / step_));
    }

    [[nodiscard]] double y(size_t value) const { return y(static_cast<double>(value)); }

    void draw(Markup &svg, double right) const {
        for (int mark = 0; mark <= marks_; ++mark) {
            const double value = mark * step_;
            svg.add(
                R"(<path class="grid" d="M{} {}H{}"/><text class="end" x="{}" y="{}">{}</text>)",
                {left, y(value), right, left - 8, y(value) + 4,
                 unit_ == Unit::bytes ? round_size(value) : round_count(value)});
        }
    }

private:
    [[nodiscard]] double y(double value) const {
        return bottom_ - (bottom_ - top) * value / (marks_ * step_);
    }

    Unit unit_;
    double bottom_;
    double step_;
    int marks_;
};

// All the steps that fall on one unit of width. It keeps their extremes, so no peak is lost.
struct Column {
    size_t least_requested = 0;
    size_t most_requested = 0;
    size_t most_held = 0;
    size_t failures = 0;
};

class Timeline {
public:
    Timeline(const Trace &trace, const Summary &summary, Axis axis)
        : steps_(trace.steps),
          summary_(summary),
          axis_(axis),
          scale_(std::max(summary.peak.bytes, summary.peak_held_bytes), Unit::bytes, bottom) {
        if (axis == Axis::seconds) {
            start_ = steps_.front().seconds;
            length_ = std::max(steps_.back().seconds - start_, 1e-6);
        } else {
            length_ = static_cast<double>(steps_.size());
        }
        fill_columns();
    }

    [[nodiscard]] Markup draw() const {
        Markup svg{
            R"(<svg viewBox="0 0 900 300" role="img" aria-label="Requested and held memory">)"};
        scale_.draw(svg, left + width);
        draw_axis(svg);
        svg.add(
            R"(<path class="held" d="{}"/><path class="swing" d="{}"/><path class="requested" d="{}"/>)",
            {outline(&Column::most_held), outline(&Column::most_requested),
             outline(&Column::least_requested)});
        draw_failures(svg);
        const double x = left + static_cast<double>(column_of(summary_.peak_step)) + 0.5;
        svg.add(
            R"(<circle class="peak" cx="{}" cy="{}" r="4"><title>Peak: {} requested</title></circle></svg>)",
            {x, scale_.y(summary_.peak.bytes), bytes_text(summary_.peak.bytes)});
        return svg;
    }

private:
    static constexpr size_t width = 800;
    static constexpr double bottom = 260;

    [[nodiscard]] size_t column_of(size_t step) const {
        const double place =
            axis_ == Axis::seconds ? steps_[step].seconds - start_ : static_cast<double>(step);
        return std::min(static_cast<size_t>(place / length_ * width), width - 1);
    }

    void fill_columns() {
        size_t requested_bytes = 0;
        size_t held_bytes = 0;
        const auto extend_to = [&](size_t count) {
            columns_.resize(count, {requested_bytes, requested_bytes, held_bytes});
        };
        for (size_t index = 0; index < steps_.size(); ++index) {
            extend_to(column_of(index) + 1);
            requested_bytes = requested_after(steps_[index], requested_bytes);
            held_bytes = steps_[index].held_bytes;
            Column &column = columns_.back();
            column.least_requested = std::min(column.least_requested, requested_bytes);
            column.most_requested = std::max(column.most_requested, requested_bytes);
            column.most_held = std::max(column.most_held, held_bytes);
            if (steps_[index].kind == Step::Kind::failure) ++column.failures;
        }
        extend_to(width);
    }

    [[nodiscard]] Markup outline(size_t Column::*series) const {
        Markup path{"M{} {}", {left, bottom}};
        size_t before = 0;
        for (size_t index = 0; index < width; ++index) {
            const size_t value = columns_[index].*series;
            if (value != before)
                path.add("H{}V{}", {left + static_cast<double>(index), scale_.y(value)});
            before = value;
        }
        path.add("H{}V{}", {left + width, bottom});
        return path;
    }

    void draw_axis(Markup &svg) const {
        const bool is_time = axis_ == Axis::seconds;
        const double step = std::max(round_step(length_, 8), is_time ? 1e-6 : 1);
        const int places = std::max(0, static_cast<int>(-std::floor(std::log10(step) + 0.01)));
        const double first = std::ceil(start_ / step) * step;
        for (int mark = 0; mark <= 8 && first + mark * step <= start_ + length_; ++mark) {
            const double value = first + mark * step;
            const double x = left + (value - start_) / length_ * width;
            draw_tick(svg, x, bottom, is_time ? decimal(value, places) : round_count(value));
        }
        svg.add(R"(<text class="middle" x="{}" y="{}">{}</text>)",
                {left + width / 2.0, bottom + 36, is_time ? "seconds" : "events"});
    }

    // Failures that are too close to tell apart share a mark.
    void draw_failures(Markup &svg) const {
        constexpr size_t mark_width = 8;
        for (size_t index = 0; index < width; ++index) {
            if (columns_[index].failures == 0) continue;
            const double x = left + static_cast<double>(index) + 0.5;
            size_t count = columns_[index].failures;
            for (const size_t last = std::min(index + mark_width, width) - 1; index < last;) {
                count += columns_[++index].failures;
            }
            svg.add(R"(<path class="failure" d="M{} {}V{}l-4 -9h8l-4 9"><title>{}</title></path>)",
                    {x, bottom, top - 6, counted(count, "failed allocation")});
        }
    }

    std::span<const Step> steps_;
    const Summary &summary_;
    Axis axis_;
    Scale scale_;
    double start_ = 0;
    double length_;
    std::vector<Column> columns_;
};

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

Markup draw_timeline(const Trace &trace, const Summary &summary, Axis axis) {
    return Timeline{trace, summary, axis}.draw();
}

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
