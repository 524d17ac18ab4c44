// The axes that the plots share.
#pragma once

#include <algorithm>
#include <cmath>

#include "src/cli/report/markup.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli::plot {

// Every plot has these edges, in the units of its viewBox.
inline constexpr double left = 70;
inline constexpr double top = 24;

// A round distance between marks, of which at most count reach most.
inline double round_step(double most, double count) {
    const double least = most / count;
    const double power = std::pow(10.0, std::floor(std::log10(least)));
    for (const double factor : {1.0, 2.0, 5.0}) {
        if (factor * power >= least) return factor * power;
    }
    return 10 * power;
}

// Exact for the sizes that an axis marks: "2 GiB", "1.25 GiB".
inline std::string round_size(double bytes) {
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

inline std::string round_count(double count) {
    return grouped(static_cast<uint64_t>(count));
}

// A mark on a horizontal axis.
inline void draw_tick(Markup &svg, double x, double bottom, const std::string &label) {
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

}  // namespace cistern::cli::plot
