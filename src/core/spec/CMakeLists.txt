cistern_add_part(spec SOURCES options.cpp size.cpp spec.cpp text.cpp EXPORTING spec_api.cpp)
cistern_compile_alone(cistern_part_spec size.cpp)
