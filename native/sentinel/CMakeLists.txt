add_library(ireeharness_sentinel SHARED sentinel.cpp threads.cpp)
# It runs in a new thread before a sanitizer has set that up.
set_source_files_properties(threads.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
if(APPLE)
  target_sources(ireeharness_sentinel PRIVATE platform_darwin.cpp)
else()
  target_sources(ireeharness_sentinel PRIVATE malloc_linux.cpp platform_linux.cpp)
  set_source_files_properties(malloc_linux.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
  # Lazy binding would run the dynamic linker inside a signal handler.
  target_link_options(ireeharness_sentinel PRIVATE LINKER:-z,now LINKER:--as-needed)
endif()
target_link_libraries(ireeharness_sentinel PRIVATE ireeharness_options)
install(TARGETS ireeharness_sentinel LIBRARY DESTINATION ireeharness/lib)

if(IREEHARNESS_TESTS)
  add_executable(sentinel_test sentinel_test.cpp)
  target_link_libraries(sentinel_test PRIVATE ireeharness_options ireeharness_sentinel)
  add_test(NAME sentinel COMMAND sentinel_test)
endif()
