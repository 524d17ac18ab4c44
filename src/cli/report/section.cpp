#include "src/cli/report/section.hpp"

#include "src/cli/report/advice.hpp"
#include "src/cli/report/charts.hpp"
#include "src/cli/report/tables.hpp"

namespace cistern::cli {
namespace {

constexpr size_t listed_holders = 20;
constexpr size_t listed_leaks = 50;
constexpr size_t listed_blocks = 10;
constexpr size_t listed_failures = 10;

class SectionWriter {
public:
    SectionWriter(Markup &page, const Section &section)
        : page_(page),
          section_(section),
          trace_(section.trace),
          played_on_(section.played_on),
          stopped_early_(section.file.stop_reason.has_value()),
          summary_(summarize(section.file, trace_, section.namer)) {}

    void write() {
        write_source();
        if (summary_.allocations + trace_.failures == 0) {
            return page_.add("<p>Nothing was allocated.</p>\n");
        }
        write_figures();
        write_timeline();
        if (trace_.failures != 0) write_failures();
        if (summary_.peak.blocks.empty()) return;
        page_.add("<h3>Largest holders at the peak</h3>");
        write_holders(summary_.peak, listed_holders, coloured_holders);
        write_advice(page_, trace_, summary_, section_.alternatives);
        write_leaks();
        page_.add(
            "<h3>Sizes</h3><p>A bar for each doubling, named for its largest size.</p>"
            "<div class=\"pair\">{}</div>\n",
            {draw_sizes(summary_)});
        write_peak();
        write_largest_blocks();
    }

private:
    void write_source() {
        if (!section_.title.empty())
            page_.add("<h2 id=\"{}\">{}</h2>", {section_.anchor, in_quotes(section_.title)});
        if (trace_.has_held_bytes())
            page_.add("<details><summary>Its whole spec</summary><code>{}</code></details>\n",
                      {trace_.recorded->spec});
        if (trace_.unpaired_frees != 0)
            page_.add("<p>The log began late, so the program had more: {} passed over.</p>\n",
                      {counted(trace_.unpaired_frees, "free") + " of earlier blocks"});
        if (!played_on_) return;
        page_.add(
            "<p>Held memory and addresses come from playing the trace on <code>{}</code>. "
            "They are not the traced program's.</p>\n",
            {*played_on_});
    }

    void write_figure(const Markup::Value &title, const Markup::Value &value,
                      const std::string &detail, bool alarms = false) {
        page_.add(R"(<div class="{}">{}<b>{}</b>{}</div>)",
                  {alarms ? "alarm" : "", title, value, detail});
    }

    void write_figures() {
        const Snapshot &peak = summary_.peak;
        page_.add(R"(<div class="figures">)");
        write_figure("Peak requested", bytes(peak.bytes),
                     "in " + counted(peak.blocks.size(), "block"));
        write_figure("Peak held", bytes(summary_.peak_held_bytes),
                     peak.bytes == 0 ? ""
                                     : decimal(ratio(summary_.peak_held_bytes, peak.bytes), 3) +
                                           " times requested");
        write_figure("Allocations", grouped(summary_.allocations),
                     "on " + counted(trace_.stream_count, "stream"));
        write_figure("Failed allocations", grouped(trace_.failures), "", trace_.failures != 0);
        write_figure(Markup{R"(<a href="#{}-leaks">{}</a>)",
                            {section_.anchor, stopped_early_ ? "Live at the stop" : "Never freed"}},
                     bytes(summary_.end.bytes),
                     "in " + counted(summary_.end.blocks.size(), "block"));
        page_.add("</div>\n");
    }

    void write_timeline() {
        page_.add(R"(<h3>Memory over time</h3><p class="keys">)");
        const auto write_key = [&](const std::string &style, const std::string &meaning) {
            page_.add(R"(<span><i class="key {}"></i>{}</span>)", {style, in_quotes(meaning)});
        };
        size_t colour = 0;
        for (const Holder &holder : std::span{summary_.peak.holders}.first(
                 std::min(summary_.peak.holders.size(), coloured_holders)))
            write_key(std::string{"c"}.append(std::to_string(colour++)), shortened(holder.name));
        write_key("c7", "others");
        write_key("held", "held by the pool");
        write_key("peak", "the peak");
        if (trace_.failures != 0) write_key("failure", "failed allocation");
        page_.add(R"(</p><div class="views">)");
        size_t count = 0;
        const auto write_view = [&](const std::string &name, const Markup &chart) {
            const std::string id = section_.anchor + "-view" + std::to_string(count);
            page_.add(
                R"(<input type="radio" name="{}" id="{}"{}><label for="{}">{}</label><div class="wide">{}</div>)",
                {section_.anchor, id, count++ == 0 ? " checked" : "", id, name, chart});
        };
        if (has_clock()) write_view("By the clock", draw_timeline(trace_, summary_, Axis::seconds));
        write_view("Event by event", draw_timeline(trace_, summary_, Axis::steps));
        for (const size_t steps : {100'000U, 3000U, 100U}) {
            if (2 * steps < trace_.steps.size())
                write_view(grouped(steps) + " around the peak",
                           draw_timeline(trace_, summary_, Axis::steps, steps));
        }
        page_.add("</div>\n");
    }

    // Folded away.
    [[nodiscard]] Markup whole_stack(uint32_t stack) const {
        if (stack == 0) return {};
        Markup frames;
        for (const names::Frame &frame : section_.namer.frames_of(section_.file.stacks[stack]))
            frames.add("<li>{}</li>", {in_quotes(text_of(frame, true))});
        return Markup{"<details><summary>Call stack</summary><ol>{}</ol></details>", {frames}};
    }

    [[nodiscard]] bool has_clock() const {
        return trace_.recorded && trace_.steps.back().seconds > 0;
    }

    [[nodiscard]] std::string place_of(const Step &step) const {
        const std::string line = "trace line " + grouped(step.line);
        return has_clock() ? line + ", at " + decimal(step.seconds, 6) + " s" : line;
    }

    void write_failures() {
        page_.add("<h3>Failed allocations</h3>");
        if (trace_.failures > listed_failures) {
            page_.add("<p>The first {} of {}.</p>", {listed_failures, grouped(trace_.failures)});
        }
        Markup rows;
        size_t count = 0;
        size_t requested_bytes = 0;
        for (const Step &step : trace_.steps) {
            requested_bytes = requested_after(step, requested_bytes);
            if (step.kind != Step::Kind::failure) continue;
            rows.add("<tr><td>{}{}{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                     {place_of(step),
                      step.stack == 0 ? Markup{}
                                      : Markup{", in {}",
                                               {in_quotes(section_.namer.site_of(
                                                   section_.file.stacks[step.stack]))}},
                      whole_stack(step.stack), bytes(step.size), bytes(requested_bytes),
                      bytes(step.held_bytes)});
            if (++count == listed_failures) break;
        }
        write_table(page_, {"Where", "Size", "Live then", "Held then"}, rows);
    }

    void write_peak() {
        const Step &step = trace_.steps[summary_.peak_step];
        page_.add(
            "<h3>Addresses at the peak</h3><p>The peak is on {}, with {} held. The colours are "
            "those of the holders above, and a pale cell is under half full. A gap may be idle "
            "memory, or addresses with none behind them.</p>"
            "<div class=\"wide\">{}</div>\n",
            {place_of(step), bytes(step.held_bytes), draw_address_map(summary_.peak)});
    }

    void write_holders(const Snapshot &snapshot, size_t most, size_t coloured) {
        Markup rows;
        size_t place = 0;
        for (const Holder &holder : largest_of(snapshot.holders, most)) {
            rows.add(
                R"(<tr class="c{}"><td>{}{}{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>)",
                {place < coloured ? place : coloured_holders,
                 coloured == 0 ? Markup{} : Markup{R"(<i class="key"></i>)"}, name_of(holder),
                 whole_stack(holder.stack), grouped(holder.first_line), grouped(holder.blocks),
                 bytes(holder.bytes), share(holder.bytes, snapshot.bytes)});
            ++place;
        }
        write_table(page_, {"Label or call site", "Row in the trace", "Blocks", "Size", "Share"},
                    rows);
    }

    void write_largest_blocks() {
        std::vector<LiveBlock> largest(std::min(listed_blocks, summary_.peak.blocks.size()));
        std::ranges::partial_sort_copy(
            summary_.peak.blocks, largest, [](const LiveBlock &left, const LiveBlock &right) {
                return std::pair{right.size, left.line} < std::pair{left.size, right.line};
            });
        Markup rows;
        for (const LiveBlock &block : largest) {
            rows.add(
                R"(<tr><td><i class="key c{}"></i>{}</td><td>{}</td><td class="address">{}</td>)"
                "<td>{}</td></tr>\n",
                {std::min<size_t>(block.holder, coloured_holders),
                 name_of(summary_.peak.holders[block.holder]), grouped(block.line),
                 hexadecimal(block.address), bytes(block.size)});
        }
        page_.add("<h3>Largest blocks at the peak</h3>");
        write_table(page_, {"Holder", "Row in the trace", "Address", "Size"}, rows);
    }

    void write_leaks() {
        const Snapshot &end = summary_.end;
        page_.add(R"(<h3 id="{}-leaks">{}</h3>)",
                  {section_.anchor, stopped_early_ ? "Live when the recording stopped" : "Leaks"});
        if (end.blocks.empty()) return page_.add("<p>None: every block was freed.</p>\n");
        const char *meaning = "These are leaks only if the trace runs to the program's end.";
        if (trace_.recorded) meaning = "These were still live where the recording ends.";
        if (stopped_early_) meaning = "These are not known to be leaks: they may be freed later.";
        page_.add("<p>{} in {}. {}</p>",
                  {bytes(end.bytes), counted(end.blocks.size(), "block"), meaning});
        write_holders(end, listed_leaks, 0);
    }

    Markup &page_;
    const Section &section_;
    const Trace &trace_;
    const std::optional<std::string> &played_on_;
    bool stopped_early_;
    Summary summary_;
};

}  // namespace

Markup render_section(const Section &section) {
    Markup page;
    SectionWriter{page, section}.write();
    return page;
}

}  // namespace cistern::cli
