// Specs, sizes, and the options of a pool or a migration. Nothing is opened.
#include <algorithm>
#include <bit>
#include <cmath>

#include "src/core/spec/options.hpp"
#include "src/core/spec/size.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace cistern::test {
namespace {

using namespace core;

constexpr uint64_t whole_bytes = uint64_t{80} << 30;

Keys one_key_of_each_type() {
    constexpr size_t size = sizeof(cistern_option);
    return {{size, "name", CISTERN_OPTION_TEXT, nullptr, nullptr},
            {size, "upstream", CISTERN_OPTION_TEXT, nullptr, nullptr},
            {size, "memory", CISTERN_OPTION_CHOICE, "device|pinned|managed", "device"},
            {size, "shareable", CISTERN_OPTION_BOOLEAN, nullptr, nullptr},
            {size, "limit", CISTERN_OPTION_SIZE, nullptr, nullptr},
            {size, "slack", CISTERN_OPTION_PERCENTAGE, nullptr, "2%"},
            {size, "threads", CISTERN_OPTION_INTEGER, nullptr, nullptr}};
}

// Whether no character of several bytes lacks any of them.
bool has_whole_characters(std::string_view text) {
    int awaited = 0;
    for (const char letter : text) {
        const int ones = std::countl_one(static_cast<unsigned char>(letter));
        if ((ones == 1) != (awaited != 0)) return false;
        awaited = ones == 1 ? awaited - 1 : std::max(ones - 1, 0);
    }
    return awaited == 0;
}

template <typename Parse>
void attempt(std::string_view text, Parse parse) {
    try {
        parse();
        expect(text.size() <= longest_spec_bytes, "too long a text is refused");
    } catch (const Error &error) {
        expect(error.status == CISTERN_INVALID_ARGUMENT && !error.message.empty(),
               "a refusal says why");
        expect(in_quotes(text).size() + error.message.size() < 1000,
               "the message has room for all");
        expect(!has_whole_characters(text) || has_whole_characters(in_quotes(text) + error.message),
               "a message cuts no character in two");
    }
}

std::string spelled(const Spec &spec) {
    std::string text = spec.provider;
    if (spec.device >= 0) text += ":" + std::to_string(spec.device);
    if (spec.sub_device >= 0) text += "." + std::to_string(spec.sub_device);
    for (const auto &[key, value] : spec.settings) text += "," + key + "=" + spelled_value(value);
    return text;
}

void check_round_trip(const Spec &spec) {
    const std::string text = spelled(spec);
    if (text.size() > longest_spec_bytes) return;
    Spec again;
    expect_ok(guarded([&] { again = parse_spec(text); }));
    expect(spelled(again) == text && again.settings == spec.settings,
           "a spec that is written out reads as the same");
}

// Named pools are matched by it, so no two sets of options may share one.
void check_canonical_text(const cistern_options &options) {
    const std::string text = canonical_text(options);
    if (text.size() > longest_spec_bytes) return;
    Settings again;
    expect_ok(guarded([&] { again = parse_settings(text); }));
    expect(std::equal(again.begin(), again.end(), options.values.begin(), options.values.end(),
                      [](const auto &read, const auto &value) {
                          return read.first == value.first && read.second == value.second.text;
                      }),
           "the canonical text gives the options back");
}

void check_settings(const Settings &settings) {
    const Keys keys = one_key_of_each_type();
    const cistern_options options = resolve_options(settings, keys, whole_bytes);
    expect(option_number(&options, "slack") <= 1'000'000 && option_number(&options, "memory") < 3 &&
               option_number(&options, "shareable") < 2,
           "each number is in its range");
    check_canonical_text(options);
    refuse_unknown_keys(settings, keys);
}

void check_size(const std::string &text) {
    const std::optional<uint64_t> bytes = parse_size(text, whole_bytes);
    if (!bytes) return;
    const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::string unit = text.substr(end);
    const size_t power = unit.empty() ? 0 : std::string_view{"bkmgtp"}.find(unit[0]);
    const double scale =
        unit == "%" ? whole_bytes / 100.0 : std::pow(unit.size() == 2 ? 1000.0 : 1024.0, power);
    const double expected = std::strtod(text.substr(0, end).c_str(), nullptr) * scale;
    expect(std::abs(static_cast<double>(*bytes) - expected) <= 1 + expected * 1e-12,
           "a size is its number times its unit");
}

void fuzz(std::string_view input) {
    const std::string_view text = input.substr(0, input.find('\0'));
    check_size(folded(text.substr(text.rfind('=') + 1)));
    attempt(text, [&] { check_settings(parse_settings(text)); });
    attempt(text, [&] {
        const Spec spec = parse_spec(text);
        check_round_trip(spec);
        check_settings(spec.settings);
    });
}

}  // namespace
}  // namespace cistern::test

CISTERN_FUZZ(cistern::test::fuzz)
