include(CMakePackageConfigHelpers)

install(TARGETS rondo EXPORT rondo)
install(DIRECTORY include/ TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rondo)
install(EXPORT rondo NAMESPACE rondo:: FILE rondo-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(rondo-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rondo-config-version.cmake DESTINATION ${package_dir})

# The prefix is found from the file's own place, so that an installed tree can move.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix ${pkgconfig_to_prefix})
# Programs need an rpath to find the library, unless it is in the system's own prefix.
set(rpath_flag "")
configure_file(packaging/rondo.pc.in system/rondo.pc @ONLY)
set(rpath_flag "-Wl,-rpath,\${libdir} ")
configure_file(packaging/rondo.pc.in private/rondo.pc @ONLY)
install(CODE [[
  set(kind private)
  if(CMAKE_INSTALL_PREFIX MATCHES "(^|/)usr$")
    set(kind system)
  endif()]])
install(FILES "${PROJECT_BINARY_DIR}/\${kind}/rondo.pc"
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET rondo-pmpi-abi)
  get_target_property(cores rondo-pmpi-abi MANUALLY_ADDED_DEPENDENCIES)
  install(TARGETS rondo-pmpi-abi ${cores} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
foreach(mpi ${RONDO_MPIS})
  install(TARGETS rondo-mpi-${mpi} rondo-pmpi-${mpi} EXPORT rondo)
  get_target_property(cores rondo-pmpi-${mpi} MANUALLY_ADDED_DEPENDENCIES)
  install(TARGETS ${cores} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  configure_file(packaging/rondo-mpi.pc.in rondo-mpi-${mpi}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/rondo-mpi-${mpi}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
# The manual links to the pages beside the code.
file(GLOB_RECURSE notes RELATIVE ${PROJECT_SOURCE_DIR} bench/*.md python/*.md src/*.md tests/*.md)
foreach(note ${notes})
  get_filename_component(folder ${note} DIRECTORY)
  install(FILES ${note} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN CMakeLists.txt EXCLUDE)

if(RONDO_COMMAND)
  install(TARGETS rondo_cli)
  install(FILES packaging/completion.sh RENAME rondo
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

if(RONDO_COMMAND AND NOT CMAKE_CROSSCOMPILING)
  set(man_page ${PROJECT_BINARY_DIR}/rondo.1)
  set(man_sources man-page.sh rondo.1.head rondo.1.tail)
  list(TRANSFORM man_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  add_custom_command(OUTPUT ${man_page} DEPENDS rondo_cli ${man_sources}
    COMMAND ${CMAKE_CURRENT_LIST_DIR}/man-page.sh $<TARGET_FILE:rondo_cli>
            ${CMAKE_CURRENT_LIST_DIR}/rondo.1.head ${CMAKE_CURRENT_LIST_DIR}/rondo.1.tail ${man_page})
  add_custom_target(rondo_man_page ALL DEPENDS ${man_page})
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The rondo authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/triggers)
  # The libraries for an MPI are of use only where that MPI is installed already.
  execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
  string(REGEX MATCH "[0-9.]+" libc "${libc}")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libc6 (>= ${libc}), libstdc++6, libjansson4, libsodium23, libisal2, libpopt0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin | mpich")
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_PACKAGE_FILE_NAME rondo-${PROJECT_VERSION})
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/build/" "/[.]git(/|$)" /__pycache__/)
  include(CPack)
endif()
