#pragma once

#include <memory>

#include "msg/async/select/Choices.h"

namespace msgr::selection {

/// A socket that tries the choices in their order, and then TCP. It passes every call on to the
/// socket that it gets, and probes the candidates that it passed over if its user asks for that.
std::unique_ptr<ConnectedSocket> make_dialled_socket(Choices& choices, Worker& worker,
                                                     const DialOptions& options);

}  // namespace msgr::selection
