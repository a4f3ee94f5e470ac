set(layers base os topology schedule protocol link join engine node comm study)
list(TRANSFORM layers APPEND /*.c OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX /engine/kernels/)

# The unit tests link these objects, to reach what the shared library hides.
add_library(rondo_objects OBJECT ${sources})
target_include_directories(rondo_objects PUBLIC . ../include)
target_compile_definitions(rondo_objects PRIVATE RONDO_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(rondo_objects PUBLIC PkgConfig::JANSSON PkgConfig::SODIUM PkgConfig::ISAL
                                           Threads::Threads ${CMAKE_DL_LIBS} m)

# The digest by which builds know each other. Configuring writes it too, for the linters.
file(GLOB_RECURSE digested CONFIGURE_DEPENDS *.[ch] *.def)
set(digest_header ${CMAKE_CURRENT_BINARY_DIR}/source_digest.h)
set(write_digest ${CMAKE_COMMAND} -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DHEADER=${digest_header}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/source_digest.cmake)
execute_process(COMMAND ${write_digest} COMMAND_ERROR_IS_FATAL ANY)
add_custom_command(OUTPUT ${digest_header} COMMAND ${write_digest} VERBATIM
                   DEPENDS ${digested} source_digest.cmake)
add_custom_target(rondo_source_digest DEPENDS ${digest_header})
add_dependencies(rondo_objects rondo_source_digest)
target_include_directories(rondo_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Whatever links those objects gets the reduction kernels too, which have options of their own.
add_subdirectory(engine/kernels)
target_sources(rondo_objects INTERFACE $<TARGET_OBJECTS:rondo_kernels>)

add_library(rondo SHARED)
add_library(rondo::rondo ALIAS rondo)
target_link_libraries(rondo PRIVATE rondo_objects)
target_include_directories(rondo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(rondo PRIVATE LINKER:-Bsymbolic-functions) # its own calls skip the PLT
set_target_properties(rondo PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# A small call passes through a dozen files, and inlining across them saves some 20 ns.
# The objects keep their plain code too, so that the unit tests link quickly.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE MATCHES Rel AND NOT RONDO_SANITIZE)
  target_compile_options(rondo_objects PRIVATE -flto -ffat-lto-objects)
  target_link_options(rondo_objects INTERFACE
    $<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,rondo>,-flto=auto,-fno-lto>)
endif()

if(NOT RONDO_COMMAND)
  return()
endif()
pkg_check_modules(POPT REQUIRED IMPORTED_TARGET popt)

# The command has private copies of `os` and of some of `base`, since the library hides its own.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c os/*.c)
add_executable(rondo_cli ${cli_sources} base/error.c base/pool.c base/text_file.c llama/notes.c
               nccl/driver.c)
target_include_directories(rondo_cli PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(rondo_cli PRIVATE RONDO_VERSION_TEXT="${PROJECT_VERSION}")
add_dependencies(rondo_cli rondo_source_digest)
# The command carries these shell scripts, each as the string NAME_script.
foreach(path cli/login/install.sh cli/setup/actions.sh cli/setup/change.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
  file(CONFIGURE OUTPUT ${name}_script.h CONTENT "static const char ${name}_script[] = {${bytes}0};\n")
endforeach()
target_link_libraries(rondo_cli PRIVATE rondo PkgConfig::JANSSON PkgConfig::POPT PkgConfig::SODIUM
                                        PkgConfig::ISAL Threads::Threads ${CMAKE_DL_LIBS} m)
# Only the command links the SAT solver, which is in C++, and on Debian a static library.
find_library(CADICAL cadical REQUIRED)
target_link_libraries(rondo_cli PRIVATE ${CADICAL} stdc++)
# Of xxHash it uses only the header.
find_path(XXHASH xxhash.h REQUIRED)
target_include_directories(rondo_cli SYSTEM PRIVATE ${XXHASH})
set_target_properties(rondo_cli PROPERTIES OUTPUT_NAME rondo)
