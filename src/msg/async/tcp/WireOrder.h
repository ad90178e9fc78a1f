#pragma once

// Tells ThreadSanitizer that sending bytes comes before receiving them. It infers that from send()
// and recv(), but sees neither what goes through io_uring nor a socket that was accepted there.
// Other builds get no code from this.

#if defined(__SANITIZE_THREAD__)
#define MSGR_UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MSGR_UNDER_TSAN
#endif
#endif

#ifdef MSGR_UNDER_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace msgr {

#ifdef MSGR_UNDER_TSAN
/// Only its address is used. The sanitizer too has one such object for all TCP sockets.
inline char tcp_wire;
inline void before_sending() { __tsan_release(&tcp_wire); }
inline void after_receiving() { __tsan_acquire(&tcp_wire); }
#else
inline void before_sending() {}
inline void after_receiving() {}
#endif

}  // namespace msgr
