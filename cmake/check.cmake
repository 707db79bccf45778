# limpid::check: `check_device` and the table of sample calls, which the library itself does not need.

file(GLOB_RECURSE check_sources CONFIGURE_DEPENDS check/*.cpp)
add_library(limpid_check STATIC ${check_sources})
add_library(limpid::check ALIAS limpid_check)
limpid_library_options(limpid_check)
set_target_properties(limpid_check PROPERTIES EXPORT_NAME check)
target_link_libraries(limpid_check PUBLIC limpid)
# Only the comparison of results takes time, so the rest is built quickly rather than well.
target_compile_options(limpid_check PRIVATE -O0)
set_source_files_properties(check/table/sample.cpp PROPERTIES COMPILE_OPTIONS -O2)
