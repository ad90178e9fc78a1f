#pragma once

// What the methods share in calling OpenSSL.

#include <openssl/err.h>

#include <memory>
#include <string>

#include "msg/Buffer.h"
#include "msg/Error.h"
#include "msg/os/OpenSslUse.h"

namespace msgr {

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { OpenSslUse::release(object, kFree); }
};

template <typename T, auto kFree>
using OpenSslOwner = std::unique_ptr<T, FreeWith<kFree>>;

inline const unsigned char* octets(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
inline unsigned char* octets(MutableBytes bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

/// Empties this thread's queue of errors, which the application shares, and names the first.
inline std::string take_openssl_reason() {
  const OpenSslUse use;
  if (!use) {
    return OpenSslUse::refusal().message();
  }
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "incomplete or unexpected data";
}

/// For a failure of the library itself, where no peer is to blame.
inline Error openssl_error(const std::string& action) {
  return {Errc::no_resources, action + ": OpenSSL says " + take_openssl_reason() +
                                  "; check the free memory and openssl.cnf"};
}

}  // namespace msgr
