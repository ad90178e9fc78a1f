// Urgent calls beside 1 GiB that goes, on the same connection, into a sink that takes 200 MB/s.
//
//   bench_urgent serve ADDRESS      prints where it listens, and serves until its input ends
//   bench_urgent stream ADDRESS     sends the 1 GiB as a stream, with the default options
//   bench_urgent messages ADDRESS   sends it as plain messages of 128 MiB, two at a time
//   bench_urgent nothing ADDRESS    makes only the calls, for two seconds
//
// A client prints the calls' latencies and the transfer's rate as JSON.

#include <msg/Messenger.h>
#include <msg/rpc/Rpc.h>

#include <algorithm>
#include <iostream>
#include <thread>

namespace {

using namespace msgr;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kPieceBytes = size_t{128} << 20U;
constexpr size_t kPieces = 8;
constexpr Duration kSinkTimeForAByte = 5ns;
constexpr size_t kCallBytes = 4096;
constexpr Duration kCallInterval = 1ms;

template <uint16_t Type>
struct Empty : NoBody {
  static constexpr uint16_t kType = Type;
};
using Urgent = Empty<1>;
using Bulk = Empty<2>;

void exit_on(const Error& error) {
  if (error) {
    std::cerr << error.message() << '\n';
    std::_Exit(1);
  }
}

std::unique_ptr<Messenger> make_messenger(Rpc& rpc, Dispatcher& plain, const Policy& policy) {
  Config config;
  config.set("ms_async_op_threads", "1").check();
  config.set("ms_send_queue_bytes", "512M").check();  // Two pieces, and the calls.
  std::unique_ptr<Messenger> messenger = *Messenger::create({.config = config});
  messenger->set_default_policy(policy);
  messenger->add_dispatcher_tail(rpc);
  messenger->add_dispatcher_tail(plain);
  return messenger;
}

/// Holds each chunk for as long as a device of the sink's speed would.
class SlowReader : public std::enable_shared_from_this<SlowReader> {
 public:
  explicit SlowReader(Stream stream) : stream_(std::move(stream)) {}

  void read() {
    stream_.read([self = shared_from_this()](Result<BufferList> chunk) {
      if (chunk) {
        self->take(*std::move(chunk));
      }
    });
  }

 private:
  void take(BufferList chunk) {
    if (chunk.empty()) {
      return stream_.close([](const Error& /*error*/) {});
    }
    // It makes up for a late timer, but not for a long wait for data.
    const TimePoint now = Clock::now();
    free_at_ = std::max(free_at_, now - 5ms) + kSinkTimeForAByte * static_cast<int>(chunk.size());
    stream_.connection()->post_after(
        free_at_ - now, [self = shared_from_this(), held = std::move(chunk)]() mutable {
          held.clear();
          self->read();
        });
  }

  Stream stream_;
  TimePoint free_at_;
};

void serve(const Address& address) {
  Rpc rpc;
  rpc.on_fast<Urgent>([](Urgent /*request*/, Responder<NoBody> reply) { reply({}); });
  rpc.on_stream<Bulk>([](Bulk /*request*/, Stream stream) {
    std::make_shared<SlowReader>(std::move(stream))->read();
  });
  TypedDispatcher plain;
  plain.on<Bulk>([](Bulk /*request*/, MessagePtr piece) {
    std::this_thread::sleep_for(kSinkTimeForAByte * piece->data.size());
    piece->data.clear();
    exit_on(send_reply(*piece, make_message(Bulk{})).error);
  });
  const auto messenger = make_messenger(rpc, plain, Policy::stateless_server());
  messenger->bind(address).check();
  messenger->start().check();
  std::cout << to_string(messenger->addresses()) << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}

class Client {
 public:
  explicit Client(const Address& server)
      : messenger_(make_messenger(rpc_, plain_, Policy::lossy_client())) {
    plain_.on_fast<Bulk>([this](Bulk /*reply*/, MessagePtr /*message*/) { on_piece_taken(); });
    messenger_->start().check();
    channel_ = rpc_.channel(messenger_->connect_to(EntityType::any, server));
    piece_ = messenger_->allocate(kPieceBytes);
    std::ranges::fill(piece_.bytes(), std::byte{1});
    call();
    await_calls();
  }
  ~Client() { messenger_.reset(); }

  void run(std::string_view beside) {
    latencies_.clear();
    calls_ = answered_ = 0;
    const TimePoint start = Clock::now();
    channel_->connection()->post([this, beside] { start_transfer(beside); });
    // By the clock, and not one after another: a stall must delay all the calls that fall into it.
    for (TimePoint next = start; !transferred_; next += kCallInterval) {
      std::this_thread::sleep_until(next);
      call();
    }
    const std::chrono::duration<double> time = Clock::now() - start;
    await_calls();
    std::ranges::sort(latencies_);
    const double bytes = beside == "nothing" ? 0 : kPieces * kPieceBytes;
    std::cout << std::fixed << R"({"p50_ms":)" << percentile_ms(50) << R"(,"p99_ms":)"
              << percentile_ms(99) << R"(,"max_ms":)" << percentile_ms(100) << R"(,"mb_per_s":)"
              << bytes / time.count() / 1e6 << "}\n";
  }

 private:
  void start_transfer(std::string_view beside) {
    if (beside == "stream") {
      stream_ = channel_->open_stream(Bulk{});
      for (size_t piece = 0; piece < kPieces; ++piece) {
        stream_.write(piece_, [](const Error& error) { exit_on(error); });
      }
      stream_.close([this](const Error& error) {
        exit_on(error);
        transferred_ = true;
      });
    } else if (beside == "messages") {
      send_piece();
      send_piece();
    } else {
      channel_->connection()->post_after(2s, [this] { transferred_ = true; });
    }
  }

  void send_piece() {
    ++pieces_sent_;
    exit_on(channel_->connection()->send_message(make_message(Bulk{}, piece_)).error);
  }

  void on_piece_taken() {
    transferred_ = ++pieces_taken_ == kPieces;
    if (pieces_sent_ < kPieces) {
      send_piece();
    }
  }

  void call() {
    ++calls_;
    channel_->call<NoBody>(Urgent{}, piece_.slice(0, kCallBytes), {.priority = kPriorityHigh},
                           [this, start = Clock::now()](const Result<Reply<NoBody>>& reply) {
                             exit_on(reply.error());
                             latencies_.push_back(Clock::now() - start);
                             ++answered_;
                           });
  }

  /// Their deadlines bound the wait.
  void await_calls() const {
    while (answered_ < calls_) {
      std::this_thread::sleep_for(kCallInterval);
    }
  }

  double percentile_ms(size_t percent) const {
    const Duration latency = latencies_[(latencies_.size() * percent - 1) / 100];
    return std::chrono::duration<double, std::milli>(latency).count();
  }

  Rpc rpc_;
  TypedDispatcher plain_;
  std::unique_ptr<Messenger> messenger_;
  std::optional<Channel> channel_;
  Buffer piece_;
  size_t calls_ = 0;
  std::atomic<size_t> answered_ = 0;
  std::atomic<bool> transferred_ = false;

  // The worker's, while calls are under way.
  Stream stream_;
  size_t pieces_sent_ = 0;
  size_t pieces_taken_ = 0;
  std::vector<Duration> latencies_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view role = argc == 3 ? argv[1] : "";
  if (role == "serve") {
    serve(*Address::parse(argv[2]));
  } else if (role == "stream" || role == "messages" || role == "nothing") {
    Client(*Address::parse(argv[2])).run(role);
  } else {
    throw std::invalid_argument("usage: bench_urgent serve|stream|messages|nothing ADDRESS");
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
