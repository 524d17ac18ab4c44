// Memory over time, stacked by holder.
#include <functional>
#include <numeric>

#include "src/cli/report/charts.hpp"
#include "src/cli/report/plot.hpp"

namespace cistern::cli {
namespace {

using namespace plot;

using ByColour = std::array<size_t, coloured_holders + 1>;

// All the steps that fall on one unit of width. It shows the one with the most, so no peak is lost.
struct Column {
    size_t most_requested = 0;
    size_t most_held = 0;
    ByColour at_most{};
    size_t failures = 0;
};

class Timeline {
public:
    Timeline(const Trace &trace, const Summary &summary, Axis axis, size_t most_steps)
        : steps_(trace.steps),
          summary_(summary),
          axis_(axis),
          scale_(std::max(summary.peak.bytes, summary.peak_held_bytes), Unit::bytes, bottom) {
        if (axis == Axis::seconds) {
            start_ = steps_.front().seconds;
            length_ = std::max(steps_.back().seconds - start_, 1e-6);
        } else {
            const size_t count = std::min(most_steps, steps_.size());
            first_ = std::min(summary.peak_step - std::min(summary.peak_step, count / 2),
                              steps_.size() - count);
            steps_ = steps_.first(first_ + count);
            start_ = static_cast<double>(first_);
            length_ = static_cast<double>(count);
        }
        fill_columns();
    }

    [[nodiscard]] Markup draw() const {
        Markup svg{
            R"(<svg viewBox="0 0 900 300" role="img" aria-label="Requested and held memory">)"};
        scale_.draw(svg, left + width);
        draw_axis(svg);
        svg.add(R"(<path class="held" d="{}"/>)", {outline(std::mem_fn(&Column::most_held))});
        // Each layer lies over those that are higher.
        for (size_t colour = coloured_holders + 1; colour-- != 0;) {
            if (std::ranges::none_of(
                    columns_, [&](const Column &column) { return column.at_most[colour] != 0; }))
                continue;
            const auto top_of = [&](const Column &column) {
                return std::accumulate(column.at_most.begin(), column.at_most.begin() + colour + 1,
                                       size_t{0});
            };
            svg.add(R"(<path class="layer c{}" d="{}"><title>{}</title></path>)",
                    {colour, outline(top_of),
                     colour < coloured_holders ? shortened(summary_.peak.holders[colour].name)
                                               : "others"});
        }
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
        const double place = axis_ == Axis::seconds ? steps_[step].seconds - start_
                                                    : static_cast<double>(step - first_);
        return std::min(static_cast<size_t>(place / length_ * width), width - 1);
    }

    void fill_columns() {
        size_t requested_bytes = 0;
        size_t held_bytes = 0;
        ByColour by_colour{};
        const auto extend_to = [&](size_t count) {
            columns_.resize(count, {requested_bytes, held_bytes, by_colour});
        };
        for (size_t index = 0; index < steps_.size(); ++index) {
            const Step &step = steps_[index];
            if (index >= first_) extend_to(column_of(index) + 1);
            size_t &own_bytes = by_colour[summary_.colours[index]];
            own_bytes = requested_after(step, own_bytes);
            requested_bytes = requested_after(step, requested_bytes);
            held_bytes = step.held_bytes;
            if (index < first_) continue;
            Column &column = columns_.back();
            if (requested_bytes > column.most_requested) column.at_most = by_colour;
            column.most_requested = std::max(column.most_requested, requested_bytes);
            column.most_held = std::max(column.most_held, held_bytes);
            if (step.kind == Step::Kind::failure) ++column.failures;
        }
        extend_to(width);
    }

    [[nodiscard]] Markup outline(const std::function<size_t(const Column &)> &series) const {
        Markup path{"M{} {}", {left, bottom}};
        size_t before = 0;
        for (size_t index = 0; index < width; ++index) {
            const size_t value = series(columns_[index]);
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
    size_t first_ = 0;  // of the steps that are shown
    double start_ = 0;
    double length_;
    std::vector<Column> columns_;
};

}  // namespace

Markup draw_timeline(const Trace &trace, const Summary &summary, Axis axis, size_t most_steps) {
    return Timeline{trace, summary, axis, most_steps}.draw();
}

}  // namespace cistern::cli
