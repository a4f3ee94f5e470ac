# driver/: a hostile stand-in for CUDA's driver. Programs find it through LD_LIBRARY_PATH.
file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.c)
add_library(stand-in-cuda SHARED ${driver_sources})
target_include_directories(stand-in-cuda PUBLIC driver ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stand-in-cuda PRIVATE Threads::Threads)
target_link_options(stand-in-cuda PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(stand-in-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand-in)

add_executable(test_driver test_driver.c)
target_include_directories(test_driver PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_driver PRIVATE stand-in-cuda PkgConfig::CMOCKA Threads::Threads)
add_test(NAME unit.test_driver COMMAND test_driver)
set_tests_properties(unit.test_driver PROPERTIES TIMEOUT 300)

# ranks/ and first_call.c: programs on NCCL's interface, for system/test_nccl.py.
file(GLOB rank_sources CONFIGURE_DEPENDS ranks/*.c)
add_executable(rank-nccl ${rank_sources})
target_link_libraries(rank-nccl PRIVATE stand-in-cuda Threads::Threads m)
add_executable(rank-nccl-first-call first_call.c)
foreach(program rank-nccl rank-nccl-first-call)
  target_include_directories(${program} PRIVATE .. ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_SOURCE_DIR}/include)
  # With no path to the drop-in, they start only if the launcher has put it under them.
  target_link_options(${program} PRIVATE LINKER:--no-as-needed $<TARGET_FILE:rondo-nccl>)
  add_dependencies(${program} rondo-nccl)
endforeach()
