// ipc_test.cpp lists who takes the tests of this fixture.
#pragma once

#include "test/conformance/fixture.hpp"
#include "test/sharing/peer.hpp"

namespace cistern::test {

// Both processes have a shareable pool with the pair's keys.
class Sharing : public EveryPool {
protected:
    void SetUp() override {
        EveryPool::SetUp();
        if (!IsSkipped()) pool.emplace(spec("shareable"));
    }

    void TearDown() override {
        if (peer && !is_peer_dead) {
            EXPECT_EQ(peer->usage().violations, 0U);
        }
        peer.reset();
        EveryPool::TearDown();
    }

    void start_peer(const std::string &keys = "shareable") {
        peer.emplace(spec(keys), GetParam().backend);
        is_peer_dead = false;
    }

    void kill_peer() {
        peer->kill();
        is_peer_dead = true;
    }

    [[nodiscard]] bool is_hardware() const {
        return gpu != nullptr && gpu->simulation() == nullptr;
    }

    std::optional<Peer> peer;
    bool is_peer_dead = false;
};

}  // namespace cistern::test
