// The checks. One that returns has passed.
#pragma once

#include "src/cli/check/trial.hpp"

namespace cistern::cli {

// provider.cpp
void check_segments(Trial &trial);
void check_pages(Trial &trial);

// blocks.cpp
void check_allocation(Trial &trial);
void check_alignment(Trial &trial);
void check_overlap(Trial &trial);
void check_integrity(Trial &trial);
void check_zeroing(Trial &trial);
void check_realloc(Trial &trial);
void check_query(Trial &trial);
void check_misuse(Trial &trial);

// pool.cpp
void check_statistics(Trial &trial);
void check_limit(Trial &trial);
void check_reset(Trial &trial);
void check_trim(Trial &trial);

// threads.cpp
void check_threads(Trial &trial);
void check_fork(Trial &trial);

// transfers.cpp
void check_copies(Trial &trial);
void check_fills(Trial &trial);
void check_streams(Trial &trial);
void check_hints(Trial &trial);
void check_registration(Trial &trial);

// stream_order.cpp
void check_stream_order(Trial &trial);

// release.cpp
void check_release_on_trim(Trial &trial);
void check_release_on_close(Trial &trial);

}  // namespace cistern::cli
