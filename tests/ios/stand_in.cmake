# For the stand-in simulator: arm64 Linux libraries that have Darwin's file names and its unwinder.
include("${CMAKE_CURRENT_LIST_DIR}/../../toolchains/linux-arm64.cmake")
set(IREEHARNESS_WALK_FRAMES ON CACHE BOOL "")
file(WRITE "${CMAKE_BINARY_DIR}/suffix.cmake" "set(CMAKE_SHARED_LIBRARY_SUFFIX .dylib)")
set(CMAKE_PROJECT_INCLUDE "${CMAKE_BINARY_DIR}/suffix.cmake")
