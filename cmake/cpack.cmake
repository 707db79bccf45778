# `cpack` turns the installed tree into a .deb and a tarball, in the build folder's packages/.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME limpid-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "the limpid authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION "The library, its headers and command, and files for CMake and pkg-config.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
if(limpid_is_static)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libfmt-dev, libhwy-dev, libtbb-dev, libzip-dev, pkg-config, zlib1g-dev")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)        # Depends on what the library links.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # Runs ldconfig when it is installed.
endif()

include(CPack)
