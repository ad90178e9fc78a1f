#pragma once

// The version of these headers. Release 0.1 has no such header, so a program that supports it
// asks __has_include(<msg/Version.h>) first.

#define MSGR_VERSION_MAJOR 0
#define MSGR_VERSION_MINOR 2
#define MSGR_VERSION_PATCH 0

/// For `#if`.
#define MSGR_VERSION_AT_LEAST(major, minor, patch)                                  \
  (MSGR_VERSION_MAJOR * 1000000 + MSGR_VERSION_MINOR * 1000 + MSGR_VERSION_PATCH >= \
   (major) * 1000000 + (minor) * 1000 + (patch))

/// A string literal, as in "1.2.3".
#define MSGR_VERSION_STRING \
  MSGR_DETAIL_VERSION(MSGR_VERSION_MAJOR, MSGR_VERSION_MINOR, MSGR_VERSION_PATCH)

#define MSGR_DETAIL_VERSION(major, minor, patch) MSGR_DETAIL_QUOTE(major, minor, patch)
#define MSGR_DETAIL_QUOTE(major, minor, patch) #major "." #minor "." #patch
