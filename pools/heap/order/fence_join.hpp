#pragma once

#include "pools/heap/order/timeline.hpp"

namespace cistern::heap {

// The fences that a stream comes after, reduced to one tag on its own timeline.
class FenceJoin {
public:
    FenceJoin(Timeline &own, void *stream) : own_{own}, stream_{stream} {}

    // The tag has passed, or can be fenced. If need be, the stream is made to wait.
    cistern_status follow(Timeline &timeline, Tag tag) {
        if (&timeline == &own_) {
            tag_ = std::max(tag_, tag);
            return CISTERN_OK;
        }
        if (timeline.has_passed(tag) || (&timeline == awaited_ && tag <= awaited_tag_))
            return CISTERN_OK;
        CISTERN_ASSERT(timeline.can_fence(tag));
        awaited_ = &timeline;
        awaited_tag_ = tag;
        return own_.order_after(timeline, tag, stream_);
    }

    cistern_status finish(Tag &tag) {
        tag = tag_;
        if (awaited_ == nullptr) return CISTERN_OK;
        const cistern_status status = own_.is_eager() ? own_.record(stream_) : CISTERN_OK;
        tag = std::max(tag, own_.tag_of_frees());
        return status;
    }

private:
    Timeline &own_;
    void *stream_;
    Tag tag_ = 0;
    const Timeline *awaited_ = nullptr;
    Tag awaited_tag_ = 0;
};

}  // namespace cistern::heap
