#include <openssl/crypto.h>

#include "msg/auth/Auth.h"

namespace msgr {

Secret::~Secret() {
  if (!bytes_.empty()) {
    OPENSSL_cleanse(bytes_.data(), bytes_.size());
  }
}

}  // namespace msgr
