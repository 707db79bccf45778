# What `cmake --install` lays down. Nothing installed names its prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/limpid)

# A program that links the static library links its dependencies too.
get_target_property(library_type limpid TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY limpid_is_static)

install(TARGETS limpid limpid_check EXPORT limpid INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS limpid_torch EXPORT limpid)
install(EXPORT limpid NAMESPACE limpid:: FILE limpid-targets.cmake DESTINATION ${package_dir})
foreach(component distributed onnx onnxruntime)
  if(TARGET limpid_${component})
    install(TARGETS limpid_${component} EXPORT limpid_${component})
    install(EXPORT limpid_${component} NAMESPACE limpid:: FILE limpid-${component}-targets.cmake
            DESTINATION ${package_dir})
  endif()
endforeach()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY include/limpid TYPE INCLUDE)
install(DIRECTORY include/torch ${torch_folder}/
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/limpid/libtorch)

configure_file(cmake/limpid-config.cmake.in package/limpid-config.cmake @ONLY)
write_basic_package_version_file(package/limpid-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/limpid-config.cmake
              ${PROJECT_BINARY_DIR}/package/limpid-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(limpid_is_static)
  set(pc_requires "tbb fmt libhwy libzip zlib")
endif()
configure_file(cmake/limpid.pc.in package/limpid.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/limpid.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
