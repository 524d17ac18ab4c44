// Sets of nodes, and lists of numbers as a user writes them: "0,2-3".
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace cistern::numa {

inline constexpr unsigned most_nodes = 1024;

// Laid out as the kernel takes it.
struct NodeSet {
    static constexpr unsigned word_bits = 8 * sizeof(unsigned long);

    void add(unsigned node) { words[node / word_bits] |= 1UL << node % word_bits; }
    [[nodiscard]] bool has(unsigned node) const {
        return node < most_nodes && (words[node / word_bits] >> node % word_bits & 1) != 0;
    }

    std::array<unsigned long, most_nodes / word_bits> words{};
};

// In the order written.
struct Numbers {
    // False unless it is whole numbers under most_nodes and rising ranges of them, between commas.
    bool parse(std::string_view text);

    void add(unsigned number) { values[count++] = number; }
    [[nodiscard]] const unsigned *begin() const { return values.data(); }
    [[nodiscard]] const unsigned *end() const { return values.data() + count; }
    [[nodiscard]] NodeSet as_set() const;

    std::array<unsigned, most_nodes> values{};
    size_t count = 0;
};

class ListText {
public:
    explicit ListText(const Numbers &numbers);

    [[nodiscard]] const char *c_str() const { return text_.data(); }

private:
    std::array<char, 128> text_{};
};

}  // namespace cistern::numa
