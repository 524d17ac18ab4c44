// Exporting a block, and opening it here and in a second process.
#include "src/cli/check/checks.hpp"

namespace cistern::cli {

// It finds the exporter's paint, and leaves its own.
void import_block(Trial &trial, const Offer &offer) {
    void *middle = &trial;
    const cistern_status status = cistern_ipc_open(trial.pool(), &offer.handle, &middle);
    if (offer.is_freed) {
        must_refuse(status, CISTERN_STALE, "opening the handle of a freed block");
        return expect(middle == nullptr, "a refused open left a pointer");
    }
    must(status, "open a handle");
    char *block = static_cast<char *>(middle) - offer.size / 2;
    trial.expect_paint(block, offer.size, 1, "on its way to the importer");
    trial.paint(block, offer.size, 2);
    must(cistern_ipc_close(middle), "close an import");
}

void check_sharing(Trial &trial) {
    for (const size_t size : trial.two_sizes()) {
        char *block = trial.alloc(size);
        must_or_skip(cistern_ipc_can_export(block), "ask whether a block can be exported");
        Offer offer{{}, size, false};
        must(cistern_ipc_export(block + size / 2, &offer.handle), "export a block");
        const auto hand_to = [&](const Steps &importer) {
            if (!offer.is_freed) trial.paint(block, size, 1);
            importer();
            if (!offer.is_freed) trial.expect_paint(block, size, 2, "on its way from the importer");
        };
        for (const bool is_freed : {false, true}) {
            if ((offer.is_freed = is_freed)) trial.release(block);
            hand_to([&] { import_block(trial, offer); });
            if (trial.subject.second_process) hand_to([&] { trial.subject.second_process(offer); });
        }
    }
}

}  // namespace cistern::cli
