#include "src/cli/report/advice.hpp"

#include "src/cli/report/tables.hpp"

namespace cistern::cli {
namespace {

size_t held_by(const Alternative &alternative) {
    return alternative.peak_held_bytes.value_or(SIZE_MAX);
}

bool is_clearly_less(size_t bytes, size_t than_bytes) {
    return bytes < than_bytes - than_bytes / 20;
}

Markup verdict_on_failure(const Trace &trace, const Summary &summary,
                          const Alternatives &alternatives, const Alternative &best) {
    if (!best.peak_held_bytes)
        return Markup{
            "No setting meets every request, so the program must ask for less, or get more memory. "
            "The first that failed was for {}.",
            {bytes(trace.attempts[0].size)}};
    const bool fits = alternatives.limit_bytes ||
                      (trace.has_held_bytes() && held_by(best) <= summary.peak_held_bytes);
    if (fits && best.keys != alternatives.backing)
        return Markup{"A pool with <code>{}</code> would have met every request, in {}.",
                      {best.keys, bytes(held_by(best))}};
    return Markup{
        "To meet the requests that failed too, the job needs {} of free memory, with "
        "<code>{}</code>.",
        {bytes(held_by(best)), best.keys}};
}

Markup verdict(const Trace &trace, const Summary &summary, const Alternatives &alternatives) {
    const Alternative &best = *std::ranges::min_element(alternatives.all, {}, held_by);
    if (trace.failures != 0) return verdict_on_failure(trace, summary, alternatives, best);
    if (!best.peak_held_bytes)
        return Markup{"No other setting could be tried: each ran out of memory."};
    // What the recorded backing holds in a replay is no other backing's gain.
    size_t held = summary.peak_held_bytes;
    Markup text;
    const auto same =
        std::ranges::find(alternatives.all, alternatives.backing,
                          [](const Alternative &one) { return std::string{one.keys}; });
    if (same != alternatives.all.end() && is_clearly_less(held_by(*same), held)) {
        text.add("The job held {} more than a replay with its backing, because of {}. ",
                 {bytes(held - held_by(*same)),
                  alternatives.was_debugged
                      ? "the debug mode"
                      : "its other keys, its threads, or work that was pending at frees"});
        held = held_by(*same);
    }
    const Holder &largest = summary.peak.holders[0];
    if (is_clearly_less(held_by(best), held)) {
        text.add("A pool with <code>{}</code> would hold {} less, which is {}%.",
                 {best.keys, bytes(held - held_by(best)),
                  decimal(100 - 100 * ratio(held_by(best), held), 0)});
    } else {
        text.add(
            "No other backing would hold even 5% less. Of what the program asks for at the peak, "
            "{}% is {}.",
            {decimal(100 * ratio(largest.bytes, summary.peak.bytes), 0), name_of(largest)});
    }
    return text;
}

}  // namespace

void write_advice(Markup &page, const Trace &trace, const Summary &summary,
                  const Alternatives &alternatives) {
    page.add(
        R"(<h3>What would help</h3><p class="advice">{}</p><p>Each row is one pass {}, with {} and no work pending at a free. A mapping is a page or an allocation that the driver is asked for.</p>)",
        {verdict(trace, summary, alternatives),
         alternatives.is_on_host ? "on this host" : "on a model of a CUDA device",
         alternatives.limit_bytes ? "the recorded limit" : "no limit"});
    Markup rows;
    for (const Alternative &alternative : alternatives.all) {
        rows.add("<tr><td><code>{}</code> <em>{}</em></td>",
                 {alternative.keys, alternative.meaning});
        if (alternative.peak_held_bytes) {
            rows.add("<td>{}</td><td>{}</td><td>{}</td></tr>\n",
                     {bytes(held_by(alternative)),
                      decimal(ratio(held_by(alternative), summary.peak.bytes), 3),
                      grouped(alternative.mappings)});
        } else {
            rows.add("<td colspan=\"3\">out of memory</td></tr>\n");
        }
    }
    write_table(page, {"Keys", "Peak held", "Held / requested", "Mappings"}, rows);
}

}  // namespace cistern::cli
