/* A provider and a pool in plain C, with the required ops and no others. */
#ifndef CISTERN_TEST_PLAIN_PLUGIN_H
#define CISTERN_TEST_PLAIN_PLUGIN_H

#include <cistern/plugin/plugin.h>

CISTERN_BEGIN_DECLARATIONS

#pragma GCC visibility push(default)

const cistern_plugin *cistern_plugin_plain(void);

/* A copy of the library under one of these names is a plugin with that fault. */
const cistern_plugin *cistern_plugin_future(void);
const cistern_plugin *cistern_plugin_absent(void);
const cistern_plugin *cistern_plugin_misnamed(void);

#pragma GCC visibility pop

CISTERN_END_DECLARATIONS

#endif
