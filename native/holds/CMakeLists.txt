if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  return()
endif()

# Never instrumented: under a user's TSan runtime its lock would order the workers, and hide races.
add_library(ireeharness_holds SHARED holds.cc images.cc signals.cc start.cc)
target_link_libraries(ireeharness_holds PRIVATE ireeharness_options)
target_compile_options(ireeharness_holds PRIVATE -O2 -fno-sanitize=all)
# Lazy binding would run the dynamic linker inside a signal handler.
target_link_options(ireeharness_holds PRIVATE LINKER:-z,now LINKER:--as-needed)
install(TARGETS ireeharness_holds LIBRARY DESTINATION ireeharness/lib)
