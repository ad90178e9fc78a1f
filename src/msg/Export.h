#pragma once

/// Marks what a shared build of the library exports.
#define MSGR_API [[gnu::visibility("default")]]
