# Finds liburing 2.3 or later. Defines the imported target Uring::uring.

find_path(Uring_INCLUDE_DIR liburing.h)
find_library(Uring_LIBRARY uring)
mark_as_advanced(Uring_INCLUDE_DIR Uring_LIBRARY)

# Before 2.4 the headers give no version, so this looks for a function that came with 2.3.
set(Uring_IS_RECENT "")
if(EXISTS "${Uring_INCLUDE_DIR}/liburing.h")
  file(STRINGS "${Uring_INCLUDE_DIR}/liburing.h" Uring_IS_RECENT
    REGEX "io_uring_prep_sendmsg_zc" LIMIT_COUNT 1)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Uring
  REQUIRED_VARS Uring_LIBRARY Uring_INCLUDE_DIR Uring_IS_RECENT
  REASON_FAILURE_MESSAGE "Install liburing-dev 2.3 or later, or pass -DWITH_URING=OFF.")

if(Uring_FOUND AND NOT TARGET Uring::uring)
  add_library(Uring::uring UNKNOWN IMPORTED)
  set_target_properties(Uring::uring PROPERTIES
    IMPORTED_LOCATION ${Uring_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${Uring_INCLUDE_DIR})
endif()
