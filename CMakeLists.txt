cmake_minimum_required(VERSION 3.21)
project(rondo VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "Group communication for machines cabled straight to each other")

include(CMakeDependentOption)
option(RONDO_COMMAND "Build the rondo command, which needs popt, CaDiCaL and xxHash" ON)
cmake_dependent_option(RONDO_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL}
                       RONDO_COMMAND OFF)
option(RONDO_MPI "Build the libraries for each MPI that is found" ON)
option(RONDO_RDMA "Build the RDMA module, if libibverbs is found" ON)
option(RONDO_FUZZ "Build the fuzzers, which need clang" OFF)
option(RONDO_WERROR "Treat compiler warnings as errors" OFF)
set(RONDO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
add_compile_options($<$<CONFIG:>:-O2>) # inside a project that has chosen no build type

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
# If one of these is missing, scripts/packages.sh build installs it.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON) # a build runs wherever it is mounted
# `rondo install` puts the system's libraries that a machine lacks in rondo-libraries.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}"
                        "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/rondo-libraries")
list(APPEND CMAKE_BUILD_RPATH "$ORIGIN/../lib/rondo-libraries")

add_compile_definitions(_GNU_SOURCE)
# Every rank plans for itself, so all processors must round alike: no fused multiply-add.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wvla $<$<BOOL:${RONDO_WERROR}>:-Werror>)
if(RONDO_SANITIZE)
  add_compile_options(-fsanitize=${RONDO_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RONDO_SANITIZE})
endif()

add_subdirectory(src)
if(RONDO_COMMAND)
  add_subdirectory(src/llama)
  add_subdirectory(src/nccl)
endif()
if(RONDO_RDMA)
  add_subdirectory(src/rdma)
endif()
if(RONDO_MPI)
  add_subdirectory(src/mpi)
endif()
if(SKBUILD OR (RONDO_TESTS AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()
include(packaging/install.cmake)

if(RONDO_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

if(RONDO_TESTS)
  enable_testing()
  add_subdirectory(bench/failures)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(tests/mpi)
  add_subdirectory(tests/released)
endif()
