// The addresses of the live blocks, wrapped into rows of cells like lines of text.
#include <algorithm>

#include "src/cli/report/charts.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

constexpr size_t row_cells = 256;
constexpr size_t most_rows = 20;
constexpr size_t most_runs = 8;  // each may take two rows, whatever their width
constexpr double left = 126;
constexpr double cell_width = 3;
constexpr double row_height = 18;
constexpr double row_pitch = 21;

// Blocks with no great gap between them.
using Run = std::span<const LiveBlock>;

uint64_t last_byte(const LiveBlock &block) {
    return block.address + std::min<uint64_t>(block.size - 1, UINT64_MAX - block.address);
}

uint64_t gap_between(const LiveBlock &lower, const LiveBlock &upper) {
    return upper.address > last_byte(lower) ? upper.address - last_byte(lower) - 1 : 0;
}

// A pool's ranges may lie terabytes apart, which would leave nothing to see of any.
std::vector<Run> split_at_gaps(const Snapshot &snapshot) {
    const Run blocks = snapshot.blocks;
    std::vector<std::pair<uint64_t, size_t>> cuts;
    for (size_t index = 1; index < blocks.size(); ++index) {
        const uint64_t gap = gap_between(blocks[index - 1], blocks[index]);
        if (gap > snapshot.bytes / 2) cuts.emplace_back(gap, index);
    }
    std::ranges::sort(cuts, std::greater{});
    cuts.resize(std::min(cuts.size(), most_runs - 1));
    std::ranges::sort(cuts, {}, &std::pair<uint64_t, size_t>::second);
    std::vector<Run> runs;
    size_t start = 0;
    for (const auto &[gap, index] : cuts) {
        runs.push_back(blocks.subspan(start, index - start));
        start = index;
    }
    runs.push_back(blocks.subspan(start));
    return runs;
}

uint64_t count_rows(Run run, uint64_t row_bytes) {
    return last_byte(run.back()) / row_bytes - run.front().address / row_bytes + 1;
}

uint64_t choose_row_bytes(const std::vector<Run> &runs) {
    for (uint64_t row_bytes = row_cells;; row_bytes *= 2) {
        uint64_t rows = 0;
        for (const Run run : runs) rows += count_rows(run, row_bytes);
        if (rows <= most_rows) return row_bytes;
    }
}

struct Cell {
    uint64_t filled_bytes = 0;
    uint64_t owner_bytes = 0;
    const LiveBlock *owner = nullptr;  // the block with the largest part of it
};

class AddressMap {
public:
    AddressMap(const Snapshot &snapshot, uint64_t row_bytes)
        : snapshot_(snapshot), row_bytes_(row_bytes), cell_bytes_(row_bytes / row_cells) {}

    void draw_run(Run run) {
        const uint64_t start = run.front().address / row_bytes_ * row_bytes_;
        const std::vector<Cell> cells = fill_cells(run, start);
        for (size_t row = 0; row < cells.size() / row_cells; ++row) {
            draw_row(start + row * row_bytes_,
                     std::span{cells}.subspan(row * row_cells, row_cells));
        }
    }

    void draw_gap(uint64_t gap_bytes) {
        body_.add(R"(<text x="{}" y="{}">⋮ the next block is {} further on</text>)",
                  {left, y_ + 13, bytes_text(gap_bytes)});
        y_ += row_pitch;
    }

    [[nodiscard]] Markup finish() const {
        return Markup{
            R"(<svg class="map" viewBox="0 0 900 {}" role="img" aria-label="Live blocks by address">{})"
            R"(<text class="end" x="{}" y="{}">A row is {}, in cells of {}</text></svg>)",
            {y_ + row_pitch, body_, left + row_cells * cell_width, y_ + 13, bytes_text(row_bytes_),
             bytes_text(cell_bytes_)}};
    }

private:
    [[nodiscard]] std::vector<Cell> fill_cells(Run run, uint64_t start) const {
        std::vector<Cell> cells(count_rows(run, row_bytes_) * row_cells);
        // Only a damaged trace has blocks that overlap. Each cell is still visited about once.
        size_t index = 0;
        for (const LiveBlock &block : run) {
            const uint64_t first = block.address - start;
            const uint64_t last = last_byte(block) - start;
            const size_t end = std::min<size_t>(last / cell_bytes_ + 1, cells.size());
            for (size_t next = std::max<size_t>(index, first / cell_bytes_); next < end; ++next) {
                index = next;
                const uint64_t base = index * cell_bytes_;
                const uint64_t bytes =
                    std::min(last, base + (cell_bytes_ - 1)) - std::max(first, base) + 1;
                Cell &cell = cells[index];
                cell.filled_bytes += bytes;
                if (bytes > cell.owner_bytes) cell = {cell.filled_bytes, bytes, &block};
            }
        }
        return cells;
    }

    static size_t colour(const Cell &cell) {
        return std::min<size_t>(cell.owner->holder, coloured_holders);
    }

    [[nodiscard]] bool is_sparse(const Cell &cell) const {
        return cell.filled_bytes * 2 < cell_bytes_;
    }

    // A block of a few cells has a shape and a tip of its own; smaller ones run together.
    [[nodiscard]] bool stands_alone(const Cell &cell) const {
        return cell.owner->size >= 2 * cell_bytes_;
    }

    [[nodiscard]] bool look_alike(const Cell &one, const Cell &other) const {
        if (one.owner == nullptr || other.owner == nullptr) return one.owner == other.owner;
        if (is_sparse(one) != is_sparse(other)) return false;
        if (stands_alone(one) || stands_alone(other)) return one.owner == other.owner;
        return colour(one) == colour(other);
    }

    void draw_row(uint64_t address, std::span<const Cell> cells) {
        body_.add(
            R"(<text class="end address" x="{}" y="{}">{}</text><rect class="vacant" x="{}" y="{}" width="{}" height="{}"/>)",
            {left - 8, y_ + 13, hexadecimal(address), left, y_, row_cells * cell_width,
             row_height});
        for (size_t first = 0, end = 0; first < cells.size(); first = end) {
            while (end < cells.size() && look_alike(cells[first], cells[end])) ++end;
            if (cells[first].owner != nullptr) draw_piece(cells[first], first, end - first);
        }
        y_ += row_pitch;
    }

    void draw_piece(const Cell &cell, size_t first, size_t count) {
        const LiveBlock &block = *cell.owner;
        Markup tip;
        if (count > 1 && stands_alone(cell)) {
            tip.add("<title>{} at {}: {}</title>",
                    {bytes_text(block.size), hexadecimal(block.address),
                     shortened(snapshot_.holders[block.holder].name)});
        }
        body_.add(R"(<rect class="c{}{}" x="{}" y="{}" width="{}" height="{}">{}</rect>)",
                  {colour(cell), is_sparse(cell) ? " sparse" : "",
                   left + static_cast<double>(first) * cell_width, y_,
                   static_cast<double>(count) * cell_width, row_height, tip});
    }

    const Snapshot &snapshot_;
    uint64_t row_bytes_;
    uint64_t cell_bytes_;
    double y_ = 0;
    Markup body_;
};

}  // namespace

Markup draw_address_map(const Snapshot &snapshot) {
    const std::vector<Run> runs = split_at_gaps(snapshot);
    AddressMap map{snapshot, choose_row_bytes(runs)};
    for (size_t index = 0; index < runs.size(); ++index) {
        if (index != 0) map.draw_gap(gap_between(runs[index - 1].back(), runs[index].front()));
        map.draw_run(runs[index]);
    }
    return map.finish();
}

}  // namespace cistern::cli
