#include "src/cli/trace/trace.hpp"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "src/cli/errors.hpp"
#include "src/cli/trace/text.hpp"

namespace cistern::cli {
namespace {

using namespace std::string_literals;

constexpr const char *header = "Action,Pointer,Size,Stream\n";
constexpr const char *plain =
    "Action,Pointer,Size,Stream\n"
    "allocate,0xa0,1024,0\n"
    "allocate,0xb0,3145728,7\n"
    "free,0xa0,1024,0\n"
    "allocate,0xa0,8,7\n";
constexpr const char *plain_summary = "+1024@1s0 +3145728@2s1 -1024@1s0 +8@1s1 peak 3146752";

// Each event as its size, slot and stream; or the message that refuses the text.
std::string summary(const std::string &text) {
    try {
        const Trace trace = parse_trace(text, "t.csv");
        std::string result;
        for (const Event &event : trace.events) {
            result += event.action == Action::allocate ? '+' : '-';
            result += std::to_string(event.size) + "@" + std::to_string(event.slot) + "s" +
                      std::to_string(event.stream) + " ";
        }
        return result + "peak " + std::to_string(trace.peak_requested_bytes);
    } catch (const BadInput &error) {
        return error.what();
    }
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (size_t place = text.find(from); place != text.npos; place = text.find(from)) {
        result.append(text.substr(0, place)).append(to);
        text.remove_prefix(place + from.size());
    }
    return result.append(text);
}

std::string widened(const std::string &text, size_t unit_bytes, bool big_endian) {
    std::string bytes(text.size() * unit_bytes, '\0');
    for (size_t index = 0; index < text.size(); ++index) {
        bytes[index * unit_bytes + (big_endian ? unit_bytes - 1 : 0)] = text[index];
    }
    return bytes;
}

void expect_as_plain(std::initializer_list<std::string> texts) {
    for (const std::string &text : texts) EXPECT_EQ(summary(text), plain_summary) << text;
}

void expect_refused(const std::string &text, const std::string &start) {
    const std::string message = summary(text);
    EXPECT_TRUE(message.starts_with(start)) << message << "\ndoes not start with\n" << start;
}

TEST(Trace, ResolvesPointersToSlotsAndReusesThem) {
    EXPECT_EQ(summary(plain), plain_summary);
    const Trace trace = parse_trace(plain, "t.csv");
    EXPECT_EQ(trace.slot_count, 3U);
    EXPECT_EQ(trace.stream_count, 2U);
}

TEST(Trace, ClosesTheBlocksThatAreNeverFreedOnTheirOwnStreams) {
    const Trace trace = parse_trace(plain, "t.csv");
    ASSERT_EQ(trace.closing_frees.size(), 2U);
    EXPECT_EQ(trace.closing_frees[0].size, 8U);
    EXPECT_EQ(trace.closing_frees[1].size, 3145728U);
    EXPECT_EQ(trace.closing_frees[1].stream, 1U);
    EXPECT_EQ(trace.closing_frees[1].action, Action::free);
}

TEST(Trace, ReadsAnRmmLogAsItIs) {
    EXPECT_EQ(summary("Thread,Time,Action,Pointer,Size,Stream\n"
                      "411,10:02:03.000001,allocate,0x7f0000000000,256,0\n"
                      "411,10:02:03.000002,allocate,(nil),0,0x0\n"
                      "412,10:02:03.000003,allocate failure,(nil),99999999999999,0x55d0c0ffee00\n"
                      "412,10:02:03.000004,allocate,0x7f0000000100,512,0x55d0c0ffee00\n"
                      "412,10:02:03.000005,allocate,0x0,0,0x2\n"
                      "411,10:02:03.000006,free,(nil),0,(nil)\n"
                      "411,10:02:03.000007,free,0x7f0000000100,512,0\n"),
              "+256@1s0 +0@0s0 +512@2s1 +0@0s2 -0@0s0 -512@2s0 peak 768");
}

TEST(Trace, UsesTheDefaultStreamWithoutAStreamColumn) {
    EXPECT_EQ(summary("Action,Pointer,Size\nallocate,weights,5\nfree,weights,"),
              "+5@1s0 -5@1s0 peak 5");
}

TEST(Trace, ReadsEveryUnicodeEncoding) {
    expect_as_plain({"\xef\xbb\xbf"s + plain, "\xff\xfe" + widened(plain, 2, false),
                     "\xfe\xff" + widened(plain, 2, true), widened(plain, 2, false),
                     widened(plain, 2, true), "\xff\xfe\0\0"s + widened(plain, 4, false),
                     "\0\0\xfe\xff"s + widened(plain, 4, true), "Caf\xe9 run\n"s + plain});
}

TEST(Trace, ReadsEveryLineEndAndDelimiter) {
    for (const char *line_end : {"\n", "\r\n", "\r", "\r\r\n", "\n\n", "\n \n"}) {
        for (const char *delimiter : {",", ";", "\t", "|", " , ", "\xc2\xa0;"}) {
            expect_as_plain({replaced(replaced(plain, "\n", line_end), ",", delimiter)});
        }
    }
}

TEST(Trace, PassesOverTitlesBlankRowsAndComments) {
    expect_as_plain({"sep=;\n" + replaced(plain, ",", ";"),
                     "The 5\" run; size, action,,\n\"unclosed\n,,,\n"s + plain,
                     replaced(plain, "\n", ",,\n,,,,,\n"), replaced(plain, "\n", "\n# note\n"),
                     replaced(plain, "free", "\xef\xbb\xbf"s + header + "free"), plain + "\x1a"s});
}

TEST(Trace, FindsColumnsByNameInAnyOrderAndCase) {
    expect_as_plain(
        {",STREAM,note,\" size \",pointer,action\n"
         "1,0,\"a \"\"big\"\", one\nover two lines\",1024,0XA0,Allocate\n"
         "2,0x7,,\"3145728\",176,ALLOCATE\n"
         "3,0,,0,0x00a0,\"free\"\n"
         "4,7.0,,8,160,allocate"});
}

TEST(Trace, ReadsFormattedNumbers) {
    const auto with = [](const std::string &text, const char *small, const char *large) {
        return replaced(replaced(text, "1024", small), "3145728", large);
    };
    const std::string semicolons = replaced(plain, ",", ";");
    expect_as_plain({with(plain, "\"1,024\"", "3145728"), with(plain, "1024.0", "3145728.000"),
                     with(plain, "\"1,024.00\"", "\"3,145,728.00\""),
                     with(plain, "1 024", "3'145'728"), with(plain, "+1024", "0x300000"),
                     with(semicolons, "1.024", "3.145.728"), with(semicolons, "1,024", "3,145,728"),
                     with(semicolons, "1,02400e3", "3.145728E+06"),
                     with(semicolons, "1024,00", "3.145.728,00")});
}

TEST(Trace, NamesTheLineAndTheCauseOfADamagedRow) {
    const std::pair<const char *, const char *> cases[] = {
        {"allocate,0xc0,1.5E+08,0", "Size \"1.5E+08\" is in scientific notation"},
        {"allocate,1.40613E+14,8,0", "Pointer \"1.40613E+14\" is in scientific notation"},
        {"allocate,0xc0,512.000,0", "Size \"512.000\" may be thousands or a fraction"},
        {"allocate,0xc0,1.5,0", "Size \"1.5\" is not a whole number"},
        {"allocate,0xc0,1.25E+01,0", "Size \"1.25E+01\" is not a whole number"},
        {"allocate,0xc0,4 KiB,0", "Size \"4 KiB\" is not a whole number"},
        {"allocate,0xc0,-8,0", "Size \"-8\" is negative"},
        {"allocate,0xc0,,0", "Size \"\" is empty"},
        {"allocate,0xc0,8,", "Stream \"\" is empty"},
        {"allocate,,8,0", "Pointer \"\" is empty"},
        {"allocate,0xZZ,8,0", "Pointer \"0xZZ\" is not a whole number"},
        {"allocate,0xc0,18446744073709551616,0", "Size \"18446744073709551616\" does not fit"},
        {"allocate,0xc0,18446744073709551615,0", "the sizes of the live blocks add up to more"},
        {"allocate,(nil),8,0", "a block of 8 bytes has a null pointer"},
        {"allocate,0xB0,8,0", "allocate of \"0xB0\", which is still live from line 3"},
        {"free,0xc0,8,0", "free of \"0xc0\", which is not live"},
        {"free,0xb0,314,7", "free of \"0xb0\" gives the size 314, but line 3 gave 3145728"},
        {"allocate,0xc0,10", "the header has 4 columns but this row has 3; it may be cut short"},
        {"allocate,0xc0,1,024,0", "the header has 4 columns but this row has 5"},
        {"resize\x1b,0xb0,8,0", "Action \"resize?\" is not allocate, free or allocate failure"},
        {"allocate,\"0xc0,8,0", "a quote is opened and never closed"},
        {"allocate,0xc0,\"8\"0,0", "there is text after a closing quote"},
    };
    for (const auto &[row, cause] : cases) {
        expect_refused(std::string{plain} + row, "t.csv:6: "s + cause);
    }
}

TEST(Trace, CountsLinesAsAnEditorDoes) {
    expect_refused("title\r\n\r\nAction,Pointer,Size,Note\r\nallocate,1,1,\"a\r\nb\"\r\nfree,2,1,",
                   "t.csv:6: free of");
}

TEST(Trace, RefusesAFileThatIsNoTrace) {
    expect_refused("", "t.csv: the file is empty");
    expect_refused(header, "t.csv: no event follows the header");
    expect_refused("some\nprose\n", "t.csv:1: found no header");
    expect_refused("\nallocate,0x1,8,0\n"s + plain, "t.csv:2: this event has no header above it");
    expect_refused(replaced(plain, "Size", "Bytes"), "t.csv:1: no column is named \"size\"");
    expect_refused(replaced(plain, "Stream", "size"), "t.csv:1: two columns are named \"Size\"");
    expect_refused(plain + "\0\0\0"s, "t.csv:6: found a NUL byte");
    expect_refused(widened(plain, 2, false) + "a", "t.csv:6: the file is cut short");
    expect_refused("PK\x03\x04", "t.csv: this is a workbook");
    expect_refused("\x1f\x8b\x08", "t.csv: this file is compressed");
}

TEST(Trace, RefusesMoreStreamsThanItCanNumber) {
    std::string text = header;
    for (size_t stream = 1; stream <= max_trace_streams; ++stream) {
        text += "allocate,0,0," + std::to_string(stream) + "\n";
    }
    expect_refused(text, "t.csv:65537: a trace may use at most 65536 streams");
}

TEST(Trace, StopsReadingAtTheSizeLimit) {
    try {
        read_bytes("/dev/zero", size_t{1} << 20);
        FAIL() << "an endless file was read";
    } catch (const BadInput &error) {
        EXPECT_TRUE(std::string{error.what()}.starts_with("/dev/zero: a trace may be at most 1.0"));
    }
}

// Whatever is accepted must be safe to play: each free finds its block, and no slot is overwritten.
TEST(Trace, IsEitherRefusedOrPlayableAfterRandomDamage) {
    const std::string alphabet = "\",;\t\r\n 0178ax.E-#\xff\0"s;
    std::mt19937 random{20240229};
    size_t accepted = 0;
    for (int round = 0; round < 4000; ++round) {
        std::string text = plain;
        for (int edit = 0; edit <= round % 3; ++edit) {
            const size_t place = random() % text.size();
            const size_t removed = random() % 3;
            text.replace(place, removed, 1, alphabet[random() % alphabet.size()]);
        }
        if (summary(text).starts_with("t.csv:")) continue;
        ++accepted;
        Trace trace = parse_trace(text, "t.csv");
        for (const Event &event : trace.closing_frees) trace.events.push_back(event);
        std::vector<bool> live(trace.slot_count);
        for (const Event &event : trace.events) {
            ASSERT_LT(event.stream, trace.stream_count) << text;
            if (event.slot == 0) continue;
            ASSERT_EQ(live.at(event.slot), event.action == Action::free) << text;
            live[event.slot].flip();
        }
        ASSERT_EQ(live, std::vector<bool>(trace.slot_count)) << text;
    }
    EXPECT_GT(accepted, 50U);
}

}  // namespace
}  // namespace cistern::cli
