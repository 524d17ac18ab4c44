/* How the simulated pool tells the simulated CUPTI of a call. */
#pragma once

enum DriverFunction { id_alloc = 1, id_free, id_alloc_async, id_free_async, id_count };

void announce(enum DriverFunction function);
