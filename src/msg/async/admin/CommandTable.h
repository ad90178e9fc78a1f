#pragma once

#include <map>
#include <mutex>

#include "msg/Messenger.h"
#include "msg/async/admin/CommandWire.h"

namespace msgr::monitoring {

/// One messenger's admin commands: the built-in ones and the application's. Thread-safe.
class CommandTable {
 public:
  /// `messenger` must outlive it.
  explicit CommandTable(Messenger& messenger);

  Error add(AdminCommand command);
  /// It blocks for as long as the command does. `number` is the messenger's, for the JSON.
  CommandReply run(const CommandRequest& request, size_t number) const;

 private:
  struct Call;
  struct Entry {
    std::string usage;
    std::string help;
    std::function<CommandReply(const Call&)> run;
    size_t min_arguments = 0;
    size_t max_arguments = SIZE_MAX;
  };

  CommandReply help(const Call& call) const;
  static CommandReply get(const Call& call);
  static CommandReply set(const Call& call);
  static CommandReply connections(const Call& call);
  static CommandReply act_on_connections(const Call& call, std::string_view (*act)(Connection&));

  Messenger& messenger_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // It only grows, so an entry is used without the mutex.
};

}  // namespace msgr::monitoring
