#pragma once

#include <functional>
#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// A command of the application's, for `msgr admin`; see Messenger::add_admin_command().
struct AdminCommand {
  /// A letter, and then up to 63 of a-z, 0-9, `-` and `_`. Only `help`, `get`, `set`,
  /// `connections`, `mark-down` and `dial-now` are taken; a command that msgr adds later will give
  /// way to yours.
  std::string name{};
  /// One line, for `msgr admin PATH help`.
  std::string help{};
  /// Gets the words after the name, which may hold any bytes, and returns the text to show. An
  /// Error or an exception is shown as a failure.
  ///
  /// It runs on a thread of its own, so it may block. It can overlap every other callback and
  /// command, but not another call of itself by the same messenger.
  ///
  /// It begins only between start() and shutdown(), and the messenger does not stop until it has
  /// returned. So what it uses must live as long as a Dispatcher must. As in any callback, it may
  /// call shutdown() or drain(), but may neither wait() for the messenger nor destroy it.
  std::function<Result<std::string>(const std::vector<std::string>& arguments)> run{};
};

}  // namespace msgr
