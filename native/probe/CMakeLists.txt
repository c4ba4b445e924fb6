if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8 OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|aarch64|arm64)$")
  return()
endif()

set(sources
  accesses.cc callbacks.cc contract.cc elf_image.cc footprint.cc leaks.cc libraries.cc marks.cc
  platform.cc proof.cc recorder.cc replay.cc run.cc schedule.cc)

# Never instrumented: under a user's TSan runtime its locks would order the workers, and hide races.
add_library(ireeharness_probe SHARED ${sources})
target_link_libraries(ireeharness_probe PUBLIC ireeharness_options)
target_compile_options(ireeharness_probe PRIVATE -O2 -fno-sanitize=all)
if(NOT APPLE)
  # It is preloaded, so its thread-local variables can be a plain load away.
  target_compile_options(ireeharness_probe PRIVATE -ftls-model=initial-exec)
  target_link_options(ireeharness_probe PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,now)

  add_library(ireeharness_linked OBJECT linked.cc)
  target_link_libraries(ireeharness_linked PRIVATE ireeharness_options)
  target_compile_options(ireeharness_linked PRIVATE
    -O2 -g0 -fno-sanitize=all -fno-lto -fno-stack-protector -fno-exceptions
    -ftls-model=initial-exec)
  install(FILES $<TARGET_OBJECTS:ireeharness_linked>
    DESTINATION ireeharness/lib RENAME ireeharness_linked.o)
endif()

add_library(ireeharness_probe_tsan SHARED stock_tsan.cc)
target_link_libraries(ireeharness_probe_tsan PRIVATE ireeharness_probe)
target_compile_options(ireeharness_probe_tsan PRIVATE -fno-sanitize=all)
set_target_properties(ireeharness_probe_tsan PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")

install(TARGETS ireeharness_probe ireeharness_probe_tsan LIBRARY DESTINATION ireeharness/lib)

if(IREEHARNESS_TESTS AND NOT APPLE)
  # The probe once more, instrumented like the rest of this build, under a small runtime of our own.
  set(tests tests/accesses_test.cc tests/contract_test.cc tests/footprint_test.cc
    tests/libraries_test.cc tests/runtime.cc tests/schedule_test.cc)
  add_executable(probe_test ${sources} ${tests})
  target_link_libraries(probe_test PRIVATE ireeharness_options)
  target_compile_definitions(probe_test PRIVATE IREEHARNESS_PROBE_UNDER_TEST)
  target_compile_options(probe_test PRIVATE -O1)
  if(NOT DEFINED CMAKE_UNITY_BUILD)  # one unit builds faster, but clang-tidy wants them apart
    set_target_properties(probe_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # A sanitizer calls this file's stand-ins for libc before it is ready to watch them.
  set_source_files_properties(platform.cc PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-sanitize=all)
  add_test(NAME probe COMMAND probe_test)
endif()
