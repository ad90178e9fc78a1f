#pragma once

// Tells ThreadSanitizer of an ordering that it cannot see. In any other build these do nothing.

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define MSGR_CLANG_TSAN
#endif
#endif

#if defined(__SANITIZE_THREAD__) || defined(MSGR_CLANG_TSAN)
#include <sanitizer/tsan_interface.h>
#endif

namespace msgr {

/// What came before a release() happens before what follows a later acquire() of the same object.
struct UnseenOrder {
#if defined(__SANITIZE_THREAD__) || defined(MSGR_CLANG_TSAN)
  void release() const { __tsan_release(const_cast<UnseenOrder*>(this)); }
  void acquire() const { __tsan_acquire(const_cast<UnseenOrder*>(this)); }
#else
  void release() const {}
  void acquire() const {}
#endif
};

}  // namespace msgr
