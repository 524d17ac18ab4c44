// The kernels of the heat solver. Compiled as CUDA they run on the GPU, and else on the CPU.
#pragma once

#include <cistern/cistern.hpp>

// A rank's lines of the plate; or its four halos, in this order.
using Lines = cistern::Array<double, 2>;
enum Halo : uint8_t { first_line, last_line, line_before, line_after, halo_count };

// Where the kernels run on this pool's arrays.
cistern::Side side_of_kernels(const cistern::Pool &pool);

// The views are of that side.
void pack(cistern::Side side, Lines::ViewType halos, Lines::ViewType now, void *stream);
void advance(cistern::Side side, Lines::ViewType next, Lines::ViewType now, Lines::ViewType halos,
             void *stream);
