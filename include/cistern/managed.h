/* Moving managed memory, and advising the driver on it. */
#ifndef CISTERN_MANAGED_H
#define CISTERN_MANAGED_H

#include <cistern/status.h>

CISTERN_BEGIN_DECLARATIONS

/* Both calls take any range of a managed block, or of managed memory from a loaded driver. They act
 * on the whole pages that the range touches, and never change the data. Other kinds of memory, and
 * devices that cannot follow the hint, are CISTERN_UNSUPPORTED with the reason. Size 0 does
 * nothing.
 *
 * device is a number as in a spec of the memory's provider, or CISTERN_DEVICE_HOST. */
#define CISTERN_DEVICE_HOST (-1)

/* Moves the pages to the device, in stream order. */
CISTERN_API cistern_status cistern_prefetch(const void *ptr, size_t size, int32_t device,
                                            void *stream);

typedef enum cistern_advice {
    CISTERN_ADVICE_READ_MOSTLY = 1, /* each reader keeps a copy; device is ignored */
    CISTERN_ADVICE_UNSET_READ_MOSTLY = 2,
    CISTERN_ADVICE_PREFERRED_LOCATION = 3,       /* the pages stay on device if they can */
    CISTERN_ADVICE_UNSET_PREFERRED_LOCATION = 4, /* device is ignored */
    CISTERN_ADVICE_ACCESSED_BY = 5,              /* device keeps them mapped, wherever they are */
    CISTERN_ADVICE_UNSET_ACCESSED_BY = 6,
    CISTERN_ADVICE_FORCE_32_BITS = 0x7fffffff
} cistern_advice;

/* Advice lasts until it is unset, or the block is freed. Blocks that share a page share its
 * advice. */
CISTERN_API cistern_status cistern_advise(const void *ptr, size_t size, cistern_advice advice,
                                          int32_t device);

CISTERN_END_DECLARATIONS

#endif
