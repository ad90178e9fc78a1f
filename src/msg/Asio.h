#pragma once

// msgr on Boost.Asio: a Worker on your io_context, and Asio's completion tokens. All of it is
// compiled with your own Boost, 1.74 or later; cancellation slots need 1.77. docs/embedding.md is
// the manual.

#include "msg/AsioTokens.h"
#include "msg/AsioWorker.h"
