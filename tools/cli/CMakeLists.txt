# The `limpid` command, which lands at the top of the build folder.

find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT TARGET limpid::onnx)
  list(FILTER sources EXCLUDE REGEX "/onnx\\.cpp$")
endif()
add_executable(limpid_command ${sources})
limpid_library_options(limpid_command)
target_precompile_headers(limpid_command PRIVATE <CLI/CLI.hpp>)
if(LIMPID_BUILD_TESTS)
  target_compile_options(limpid_command PRIVATE -O0)  # Optimising CLI11 doubles each source's time.
endif()
target_compile_definitions(limpid_command PRIVATE LIMPID_VERSION="${PROJECT_VERSION}")
target_link_libraries(limpid_command PRIVATE limpid::limpid CLI11::CLI11)
if(TARGET limpid::onnx)
  target_compile_definitions(limpid_command PRIVATE LIMPID_HAS_ONNX)
  target_link_libraries(limpid_command PRIVATE limpid::onnx)
endif()
set_target_properties(limpid_command PROPERTIES
  OUTPUT_NAME limpid RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(LIMPID_INSTALL)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH way_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(limpid_command PROPERTIES INSTALL_RPATH "$ORIGIN/${way_to_library}")
  endif()
  install(TARGETS limpid_command)
endif()
