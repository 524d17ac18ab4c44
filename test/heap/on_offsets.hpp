#pragma once

#include "pools/heap/space/search.hpp"
#include "test/heap/fake_device.hpp"

namespace cistern::heap::test {

// One free range on the host lane, with no provider behind it, and a busy stream's lane.
class OnOffsets : public OnFakeDevice {
protected:
    static constexpr uintptr_t origin = gibibyte;
    static constexpr size_t cell = 4 * kibibyte;
    static constexpr size_t range_bytes = 256 * cell;

    void SetUp() override {
        range.base = origin;
        range.size = range_bytes;
        ASSERT_OK(range.index.open(config, origin, range_bytes));
        ASSERT_OK(spans.prepare());
        range.first_span = spans.release(spans.create(&range, origin, range_bytes), host, 0);
        ASSERT_OK(busy.timeline.open(Timeline::State::lazy, stream));
        FakeDevice::queue(*stream);
    }

    Span *carve(size_t first_cell, size_t cells) {
        EXPECT_EQ(spans.prepare(), CISTERN_OK);
        Span *span =
            spans.carve(fit_at(range.first_span, origin + first_cell * cell), cells * cell);
        span->state = SpanState::block;
        return span;
    }

    [[nodiscard]] bool is_one_free_span() const {
        return range.first_span->state == SpanState::free && range.first_span->size == range_bytes;
    }

    FakeStream *stream = device.create_stream();
    Spans spans{config.services};
    Range range;
    Lane host{config};
    Lane busy{config};
    Offers offers{spans};
};

}  // namespace cistern::heap::test
