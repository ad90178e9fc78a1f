#include "msg/Asio.h"
#include "test/msgr/worker/ApplicationLoop.h"

namespace msgr::test {
namespace {

class AsioLoop final : public ApplicationLoop {
 public:
  void step() override {
    if (io.stopped()) {
      io.restart();
    }
    io.run_one_for(std::chrono::milliseconds(10));
  }
  void run() override { io.run(); }
  void in_handler(const std::function<void()>& handler) override {
    bool ran = false;
    boost::asio::post(io, [&] {
      handler();
      ran = true;
    });
    run_until([&] { return ran; });
  }

  boost::asio::io_context io;
};

}  // namespace

std::unique_ptr<ApplicationLoop> make_asio_loop(bool single_thread) {
  auto loop = std::make_unique<AsioLoop>();
  loop->worker = *make_asio_worker(loop->io, {.single_thread = single_thread});
  return loop;
}

}  // namespace msgr::test
