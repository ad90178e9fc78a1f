#pragma once

#include <memory>

#include "msg/auth/Auth.h"

namespace msgr {

class KeyringFile;

/// Holds back the first step of `exchange` until the keyring's keys are those in its file. If the
/// file had changed, that step runs on the thread that read it, and `exchange` may end there.
/// No reply comes once the result has been destroyed.
std::unique_ptr<AuthExchange> with_current_keys(std::shared_ptr<KeyringFile> keyring,
                                                std::shared_ptr<AuthExchange> exchange);

}  // namespace msgr
