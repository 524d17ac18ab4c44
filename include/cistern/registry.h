/* Registering and listing plugins. */
#ifndef CISTERN_REGISTRY_H
#define CISTERN_REGISTRY_H

#include <cistern/status.h>

CISTERN_BEGIN_DECLARATIONS

typedef struct cistern_plugin cistern_plugin;

/* Makes a statically linked plugin known, ahead of any shared one of its name:
 *     cistern_plugin_register(cistern_plugin_cuda());
 * The plugin must stay in memory. Registering it again does nothing; another plugin under a name
 * that is already in use is CISTERN_BUSY. */
CISTERN_API cistern_status cistern_plugin_register(const cistern_plugin *plugin);

/* Calls visit, in alphabetical order, with each name that a spec can start with here: providers
 * that are built in or registered, and plugin files that hold one or fail to load. Creating the
 * provider tells whether it works, and why not. */
CISTERN_API cistern_status cistern_provider_list(void (*visit)(const char *name, void *user_data),
                                                 void *user_data);

CISTERN_END_DECLARATIONS

#endif
