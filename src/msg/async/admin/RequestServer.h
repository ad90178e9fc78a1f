#pragma once

#include <atomic>
#include <list>
#include <string>
#include <thread>

#include "msg/Callback.h"
#include "msg/Time.h"
#include "msg/os/SocketHandle.h"

namespace msgr::monitoring {

/// Takes one request from each client of a listening socket, sends the reply and hangs up. It has a
/// thread of its own, which waits for no client. It limits the clients' number and time, and the
/// memory of the replies that they have not read.
class RequestServer {
 public:
  struct Request {
    std::string_view bytes;  ///< All that has come so far.
    bool ended;              ///< No more will.
    SocketHandle& socket;
  };
  /// Runs on the thread, and must limit the request's size. It returns the reply; or nothing, if
  /// it needs more bytes or has taken the socket away.
  using Answer = Callback<std::string(const Request&)>;

  /// `listener` does not block, and must outlive this.
  RequestServer(int listener, Duration client_time, Answer answer)
      : listener_(listener), client_time_(client_time), answer_(std::move(answer)) {}
  RequestServer(const RequestServer&) = delete;
  RequestServer& operator=(const RequestServer&) = delete;
  /// Waits for the thread.
  ~RequestServer();

  Error start(const char* thread_name);
  /// Stops listening and tells the thread to end, without waiting for it.
  void close();

 private:
  struct Client {
    SocketHandle socket;
    TimePoint deadline;
    std::string request{};
    std::string reply{};  // Empty until the request is whole.
    size_t sent = 0;
  };

  void run();
  void turn();
  void accept_client();
  /// These return false when the client should be dropped.
  bool read_request(Client& client);
  static bool write_reply(Client& client);
  void shed_unread_replies();
  void keep_clients(size_t count);

  const int listener_;
  const Duration client_time_;
  const Answer answer_;
  std::atomic<bool> closed_ = false;
  std::thread thread_;
  std::list<Client> clients_;  // The thread's own. Oldest first.
};

}  // namespace msgr::monitoring
