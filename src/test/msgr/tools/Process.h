#pragma once

// Runs real programs from a test. Failures of the harness itself throw.

#include <sys/types.h>

#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "msg/Address.h"

namespace msgr::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct ProcessOptions {
  /// `NAME=value` words, which override the test's own environment.
  Words environment{};
  /// A file for standard error, such as a terminal, in place of capturing it.
  std::string error_path{};
};

struct Finished {
  int status = 0;  ///< The exit code, or 128 and the signal's number.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Finished& finished);

/// A child process with its output captured. It dies with this object, or with the thread that
/// made it.
class Process {
 public:
  explicit Process(const Words& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running();
  void signal(int number);
  /// What it has written so far.
  std::string out() const;
  std::string err() const;

  /// Waits for a whole line of standard output that starts with `prefix`, and returns the rest of
  /// that line.
  std::string await_line(std::string_view prefix);
  /// Kills it if it has not ended within kPatience.
  Finished wait();

 private:
  int out_;
  int err_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

Finished run(const Words& command, const ProcessOptions& options = {});

/// A new folder under $TMPDIR, removed with this object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string path(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

/// Empty if there is no such file.
std::string read_file(const std::string& path);

/// Keeps an ephemeral port from being handed to anyone else. Dials are refused until a server that
/// is told the port binds it too, with SO_REUSEADDR.
class ReservedPort {
 public:
  explicit ReservedPort(const SocketAddress& host = *SocketAddress::parse("127.0.0.1"));
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort();

  const Address& address() const { return address_; }
  /// From now on dials succeed, and nothing ever answers them.
  void listen_in_silence() const;

 private:
  int socket_;
  Address address_;
};

}  // namespace msgr::test
