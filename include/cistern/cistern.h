/* Cistern's whole application API. Every function may be called from any thread. */
#ifndef CISTERN_CISTERN_H
#define CISTERN_CISTERN_H

#include <cistern/array.h>
#include <cistern/block.h>
#include <cistern/capture.h>
#include <cistern/debug.h>
#include <cistern/foreign.h>
#include <cistern/handle.h>
#include <cistern/ipc.h>
#include <cistern/log.h>
#include <cistern/managed.h>
#include <cistern/migration.h>
#include <cistern/partition.h>
#include <cistern/pool.h>
#include <cistern/pressure.h>
#include <cistern/provider.h>
#include <cistern/region.h>
#include <cistern/registry.h>
#include <cistern/spec.h>
#include <cistern/status.h>
#include <cistern/stream.h>
#include <cistern/transfer.h>

#endif
