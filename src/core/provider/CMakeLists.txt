cistern_add_part(provider
  SOURCES plugin_files.cpp resets.cpp streams.cpp upstream.cpp usable_addresses.cpp
  EXPORTING plugin_registry.cpp provider.cpp provider_factory.cpp provider_features.cpp)
