// Keeping pools off two kinds of addresses that a provider may give:
// - a range that ends at 2^64, which has no address for its end, so every loop over it goes wrong;
// - those of a pool whose device has been reset, since the program may yet free its blocks, and
//   would then free a stranger's.
#pragma once

#include <cistern/status.h>

#include <functional>

namespace cistern::core {

using TakeAddresses = std::function<cistern_status(size_t size, void **base)>;
using GiveBackAddresses = std::function<cistern_status(void *base, size_t size)>;

// As take, which may also be asked for multiples of size. What cannot be used is kept until take
// has given something else.
cistern_status take_usable(size_t size, void **base, const TakeAddresses &take,
                           const GiveBackAddresses &give_back);

}  // namespace cistern::core
