# The Python package. pip builds it by way of pyproject.toml. The tests find it in the build tree,
# under python/.
find_package(Python3 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND AND SKBUILD)
  message(FATAL_ERROR "Python's headers are missing; scripts/packages.sh python installs them")
elseif(NOT Python3_FOUND)
  return() # its test then fails, but the rest builds
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/rondo)
file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
add_library(rondo_python MODULE ${extension_sources})
target_include_directories(rondo_python PRIVATE ../src)
target_compile_definitions(rondo_python PRIVATE Py_LIMITED_API=0x030B0000)
target_compile_options(rondo_python PRIVATE -Wno-unused-parameter) # Python fixes the signatures
target_link_libraries(rondo_python PRIVATE rondo PkgConfig::SODIUM Python3::Module)
set_target_properties(rondo_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/rondo-libraries")

if(SKBUILD)
  # A wheel holds no symbolic links, so the library's one file has its soname.
  set_target_properties(rondo PROPERTIES VERSION 0)
  install(TARGETS rondo_python DESTINATION rondo COMPONENT python)
  install(TARGETS rondo LIBRARY DESTINATION rondo/lib COMPONENT python NAMELINK_SKIP)
  foreach(mpi ${RONDO_MPIS} abi)
    if(TARGET rondo-pmpi-${mpi})
      add_dependencies(rondo_python rondo-pmpi-${mpi})
      get_target_property(modules rondo-pmpi-${mpi} MANUALLY_ADDED_DEPENDENCIES)
      install(TARGETS rondo-pmpi-${mpi} ${modules} DESTINATION rondo/lib COMPONENT python)
    endif()
  endforeach()
  install(TARGETS rondo_cli DESTINATION rondo/bin COMPONENT python)
  install(FILES _rondo_autoload.py _rondo_torch_internals.py DESTINATION . COMPONENT python)
else()
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py rondo/*)
  file(MAKE_DIRECTORY ${package})
  foreach(entry ${entries})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry}
         SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
endif()
