#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>

#include "src/replay/errors.hpp"
#include "src/replay/reader.hpp"
#include "test/replay/stored_trace.hpp"

namespace cistern::replay {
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

TEST(Trace, ReadsUtf8AndCodePages) {
    expect_as_plain({"\xef\xbb\xbf"s + plain, "Café run\n"s + plain, "Caf\xe9 run\n"s + plain});
}

TEST(Trace, SaysHowToSaveAFileOfWideCharacters) {
    for (const std::string &text :
         {"\xff\xfe" + widened(plain, 2, false), "\xfe\xff" + widened(plain, 2, true),
          widened(plain, 2, false), widened(plain, 2, true),
          "\xff\xfe\0\0"s + widened(plain, 4, false), "\0\0\xfe\xff"s + widened(plain, 4, true)}) {
        EXPECT_EQ(summary(text),
                  "t.csv:1: found a NUL byte: the file is UTF-16 or UTF-32, or is damaged; "
                  "save the trace as CSV in UTF-8");
    }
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
    expect_refused("title\r\n\r\nAction,Pointer,Size,Note\r\nallocate,1,1,\"a\r\nb\"\r\nfree,1,2,",
                   "t.csv:6: free of");
}

TEST(Trace, PassesOverTheFirstFreeOfABlockFromBeforeALog) {
    const std::string late = plain + "free,0xc0,8,0\n"s;
    EXPECT_EQ(summary(late), plain_summary);
    EXPECT_EQ(parse_trace(late, "t.csv").unpaired_frees, 1U);
    expect_refused(late + "free,0xc0,8,0\n", "t.csv:7: free of \"0xc0\", which is not live");
    expect_refused(header + "allocate,1,1,0\nfree,1,1,0\nfree,1,1,0\n"s, "t.csv:4: free of");
    expect_refused(header + "free,1,1,0\n"s, "t.csv: it has only frees");
}

TEST(Trace, ReadsUmpiresLogsOfEvents) {
    const std::string sorted =
        R"({"name":"make_allocator","string_args":{"allocator_ref":"0x9"},"tags":{"allocator_name":"POOL"},"timestamp":5}
{"name":"named_allocate","numeric_args":{"size":64},"string_args":{"allocator_ref":"0x9","pointer":"0x100","allocation_name":"a "b""},"tags":{},"timestamp":2000000005}
{"name":"copy","timestamp":7}
{"name":"allocate","numeric_args":{"size":8},"string_args":{"allocator_ref":"0x7","pointer":"0x200"},"timestamp":3000000005}
{"name":"deallocate","string_args":{"allocator_ref":"0x9","pointer":"0x100"},"timestamp":4000000005}
)";
    const std::string paired = R"(# a comment
{"timestamp":1,"event":"makeAllocator","payload":{"allocator_name":"POOL"}}
{"timestamp":2,"event":"makeAllocator","payload":{"allocator_name":"POOL"},"result":{"allocator_ref":"0x9"}}
{"timestamp":3,"event":"allocate","payload":{"allocator_ref":"0x9","size":64}}
{"timestamp":4,"event":"allocate","payload":{"allocator_ref":"0x9","size":64,"name":"a \"b\""},"result":{"memory_ptr":"0x100"}}
{"timestamp":2000000004,"event":"deallocate","payload":{"allocator_ref":"0x9","memory_ptr":"0x100"}})";
    for (const std::string &text :
         {sorted, paired, "\xef\xbb\xbf" + replaced(sorted, "\n", "\r\n")}) {
        const Trace trace = parse_trace_file(text, "t.csv", {.keeps_steps = true}).pools[0];
        EXPECT_EQ(trace.recorded->spec, "Umpire's POOL");
        EXPECT_EQ(std::tuple(trace.events.size(), trace.peak_requested_bytes, trace.labels.back(),
                             trace.steps.back().seconds),
                  std::tuple(2U, 64U, "a \"b\"", 2.0));
    }
    const std::string resized =
        R"({"name":"reallocate","numeric_args":{"size":99},"string_args":{"allocator_ref":"0x7","current_ptr":"0x200"}}
{"name":"reallocate","string_args":{"allocator_ref":"0x7","new_ptr":"0x300"}})";
    EXPECT_EQ(parse_trace(sorted + resized, "t.csv").peak_requested_bytes, 99U);
    expect_refused(sorted + R"({"name":"alloc)", "t.csv:6: this is no JSON object");
    expect_refused(replaced(sorted, ":64", ":-1"), "t.csv:2: this allocation has no size");
}

TEST(Trace, ReadsUmpiresLogOfCommands) {
    const std::string log = R"({"kind":"umpire_replay","schema":"v2"}
{"allocator_id":"a2","name":"POOL","op":"make_allocator","status":"committed"}
{"allocation_id":"m1","allocator_id":"a2","op":"allocate","size":64,"status":"pending"}
{"allocation_id":"m1","allocator_id":"a2","op":"allocate","size":64,"status":"committed"}
{"allocation_id":"m1","allocator_id":"a2","op":"deallocate","status":"pending"}
{"allocation_id":"m1","allocator_id":"a2","op":"deallocate","status":"committed"}
{"allocation_id":"m2","allocator_id":"a2","op":"allocate","size":999,"status":"pending"}
)";
    const Trace trace = parse_trace_file(log, "t.csv", {.keeps_steps = true}).pools[0];
    EXPECT_EQ(trace.recorded->spec, "Umpire's POOL");
    EXPECT_EQ(trace.peak_requested_bytes, 64U);
    EXPECT_EQ(std::pair(trace.steps.back().kind, trace.steps.back().size),
              std::pair(Step::Kind::failure, size_t{999}));
    expect_refused(log + R"({"op":"allocate"})", "t.csv:8: this entry has no allocator_id");
}

TEST(Trace, NamesTheWayToReadASnapshot) {
    expect_refused(
        "\x80\x04\x95\0\0"s,
        "t.csv: this is a pickle, such as PyTorch's memory snapshot. The cistern command of");
}

TEST(Trace, RefusesAFileThatIsNoTrace) {
    expect_refused("", "t.csv: the file is empty");
    expect_refused(header, "t.csv: no event follows the header");
    expect_refused("some\nprose\n", "t.csv:1: found no header");
    expect_refused("\nallocate,0x1,8,0\n"s + plain, "t.csv:2: this event has no header above it");
    expect_refused(replaced(plain, "Size", "Bytes"), "t.csv:1: no column is named \"size\"");
    expect_refused(replaced(plain, "Stream", "size"), "t.csv:1: two columns are named \"Size\"");
    expect_refused(plain + "\0\0\0"s, "t.csv:6: found a NUL byte");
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

TEST(Trace, RefusesARowOfMoreThanOneMebibyte) {
    const std::string start = "Action,Pointer,Size,Note\n";
    const std::string longest = "allocate,1,1," + std::string(max_row_bytes - 13, 'x');
    EXPECT_EQ(summary(start + longest + "\n"), "+1@1s0 peak 1");
    expect_refused(start + longest + "x\n", "t.csv:2: a row may be at most 1 MiB");
    expect_refused(start + "allocate,1,1,\"" + std::string(max_row_bytes, '\n') + "\"",
                   "t.csv:2: a row may be at most 1 MiB");
    try {
        read_trace("/dev/zero");
        FAIL() << "an endless line was read";
    } catch (const BadInput &error) {
        EXPECT_STREQ(error.what(), "/dev/zero:1: a row may be at most 1 MiB long");
    }
}

TEST(Trace, IgnoresARecordingsColumnsInAnyOtherTrace) {
    const std::string text =
        "# cistern trace 2 of my job\n"
        "Seconds,Action,Pointer,Size,Alignment,Pool,Held,Label,label\n"
        "noon,allocate,a,8,left,main,yes,x,y\n"
        "late,allocate failure,?,lots,,,,,\n";
    EXPECT_EQ(summary(text), "+8@1s0 peak 8");
    EXPECT_EQ(parse_trace(text, "t.csv").events[0].alignment(), 0U);
}

// Each pool with its spec, then its steps as kind, microseconds, size or label, and held bytes.
std::string steps_of(const std::string &text) {
    std::string result;
    const TraceFile file = parse_trace_file(text, "t.csv", {.keeps_steps = true});
    for (const Trace &pool : file.pools) {
        result += std::to_string(pool.recorded->number) + " " + pool.recorded->spec + "\n";
        for (const Step &step : pool.steps) {
            result += "+-!=h"[static_cast<int>(step.kind)] +
                      std::to_string(std::lround(step.seconds * 1e6)) + " [" +
                      (step.kind == Step::Kind::label ? pool.labels[step.label]
                                                      : std::to_string(step.size)) +
                      "] " + std::to_string(step.held_bytes) + "\n";
        }
    }
    return result;
}

TEST(Recording, ReadsTheStoredFileOfVersion1) {
    EXPECT_EQ(steps_of(test::stored_trace()), R"(1 cuda:0,memory=device,pool=heap
h10 [0] 0
+12 [1000] 2097152
=13 [weights "fc1"] 2097152
!20 [68719476736] 2097152
+26 [3145728] 6291456
=27 [first name] 6291456
=28 [ a,b;c # <b>é</b> ] 6291456
-31 [3145728] 6291456
h40 [0] 2097152
2 os,pool=arena
h21 [0] 0
+22 [48] 65536
=23 [soon removed] 65536
=24 [] 65536
-35 [48] 65536
h50 [0] 0
)");
    EXPECT_EQ(summary(test::stored_trace()), "+1000@1s0 +3145728@2s1 -3145728@2s1 peak 3146728");
    const TraceFile file = parse_trace_file(test::stored_trace() + test::stop_row, "t.csv", {true});
    EXPECT_EQ(file.stop_reason, "the disk is full");
    EXPECT_EQ(file.pools[0].steps[4].address, 0x7f0000200000U);
    EXPECT_EQ(file.pools[0].events[1].alignment(), 4096U);
}

TEST(Recording, SurvivesASpreadsheet) {
    const std::string stored = test::stored_trace();
    for (const std::string &text :
         {"\xef\xbb\xbf" + replaced(stored, "\n", "\r\n"), "Title\n" + stored,
          replaced(stored, "# cistern trace 1", "\"# cistern trace 1\",,,,,,,,,"),
          replaced(replaced(stored, "0.000010", "1E-05"), "0.000012", "\"0,000012\"")}) {
        EXPECT_EQ(steps_of(text), steps_of(stored)) << text;
    }
}

TEST(Recording, KeepsEveryByteOfALabel) {
    const auto with = [](const std::string &cell) {
        return "# cistern trace 1\nLabel,Seconds,Action,Pointer,Size,Alignment,Pool,Held\n"
               "os,0,open,,,,1,0\n,0,allocate,1,1,,1,0\n\"" +
               cell + "\",0,label,1,,,1,0\n";
    };
    for (const std::string label :
         {"\"", "\"\",\"", " ", ",", ";;;;;;;;;;;;", "# note", "# cistern trace 2",
          "Action,Pointer,Size", "\xff\xfe", "\xef\xbb\xbf", "PK\xc2\xa0", "é€🚀"}) {
        EXPECT_TRUE(steps_of(with(replaced(label, "\"", "\"\""))).ends_with("[" + label + "] 0\n"))
            << label;
    }
}

TEST(Recording, NamesTheLineAndTheCauseOfADamagedRow) {
    const std::pair<const char *, const char *> cases[] = {
        {"1,1,allocate,0x10,8,0,16,3,0,", "Pool \"3\" was never opened"},
        {"1,1,open,,,,,2,0,\"os\"", "pool 2 is opened a second time"},
        {"1,1,open,,,,,0,0,\"os\"", "pools are numbered from 1"},
        {"1,1,allocate,0x10,8,0,24,1,0,", "Alignment \"24\" is not a power of two"},
        {"1,1,allocate,name,8,0,16,1,0,", "Pointer \"name\" is not a whole number"},
        {"1,nan,hold,,,,,1,0,", "Seconds \"nan\" is not a number of seconds"},
        {"1,1,hold,,,,,1,,", "Held \"\" is empty"},
        {"1,1,label,0x7f0000000000,,,,2,0,\"x\"", "label of \"0x7f0000000000\", which is not live"},
        {"1,1,resize,,,,,1,0,", "Action \"resize\" is not open, "},
        {"1,1,hold,,,,,1,20", "the header has 10 columns but this row has 9; it may be cut short"},
    };
    const std::string stored = test::stored_trace();
    for (const auto &[row, cause] : cases) expect_refused(stored + row, "t.csv:18: "s + cause);
    expect_refused(stored + test::stop_row + "1,1,hold,,,,,1,0,",
                   "t.csv:19: this row follows the stop");
    expect_refused("# cistern trace 2\nanything",
                   "t.csv:1: this recording has format version \"2\"");
    expect_refused(replaced(stored, "Held", "Kept"), "t.csv:2: no column is named \"held\"");
    expect_refused(test::recording_start, "t.csv: no pool was opened");
    expect_refused(test::recording_start + "1,1,open,,,,,1,0,os", "t.csv: nothing was allocated");
}

TEST(Recording, RefusesTooManyPools) {
    std::string text = test::recording_start;
    for (size_t pool = 1; pool <= max_trace_pools + 1; ++pool) {
        text += "1,0,open,,,,," + std::to_string(pool) + ",0,\n";
    }
    expect_refused(text, "t.csv:65539: a trace may open at most 65536 pools");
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
}  // namespace cistern::replay
