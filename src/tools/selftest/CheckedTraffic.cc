#include "tools/selftest/CheckedTraffic.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/Encoding.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

constexpr size_t kMaxRoundTrips = 1'000'000;

std::string describe_difference(Bytes expected, Bytes found) {
  if (expected.size() != found.size()) {
    return fmt::format("{} bytes came in place of {}", found.size(), expected.size());
  }
  const auto [wanted, got] = std::ranges::mismatch(expected, found);
  return fmt::format("byte {} of {} is {:#04x} in place of {:#04x}", wanted - expected.begin(),
                     expected.size(), std::to_integer<int>(*got), std::to_integer<int>(*wanted));
}

}  // namespace

CheckedTraffic::CheckedTraffic(Client& client, ConnectionRef connection, const Step& step,
                               const StepMemory& memory, uint64_t first, TimePoint until)
    : client_(client),
      connection_(std::move(connection)),
      step_(step),
      memory_(memory),
      first_(first),
      until_(until),
      slots_(step.depth) {}

bool CheckedTraffic::wants_more() const {
  const size_t passes = step_.source == Step::Source::both ? 2 : 1;
  return begun_ < passes * step_.sizes.size() || std::chrono::steady_clock::now() < until_;
}

void CheckedTraffic::advance() {
  if (given_up_ || finished_) {
    return;
  }
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot] || !wants_more()) {
      continue;
    }
    if (const Error error = begin(slot)) {
      slots_[slot].reset();
      // A full queue's news of room calls this again.
      return error.code() == Errc::queue_full ? void() : give_up(error);
    }
    ++begun_;
  }
  if (begun_ == totals_.completed) {
    finished_ = true;
    client_.wake();
  }
}

Buffer CheckedTraffic::bytes_of(uint64_t number) const {
  constexpr uint64_t kOddStep = 4099;
  const bool odd_pass = number / step_.sizes.size() % 2 == 1;
  const bool ordinary =
      step_.source == Step::Source::ordinary || (step_.source == Step::Source::both && odd_pass);
  const Buffer& sent = ordinary ? memory_.ordinary : memory_.registered;
  return (step_.operation == Step::Operation::get ? memory_.region_noise : sent)
      .slice(number * kOddStep % StepMemory::kSpareBytes, step_.sizes[number % step_.sizes.size()]);
}

Buffer CheckedTraffic::destination_of(size_t slot) const {
  return memory_.destination.slice(slot * memory_.slot_bytes, slots_[slot]->expected.size());
}

Error CheckedTraffic::begin(size_t slot) {
  const uint64_t number = first_ + begun_;
  const Buffer bytes = bytes_of(number);
  slots_[slot] = Transfer{number, bytes, std::chrono::steady_clock::now()};
  if (step_.operation == Step::Operation::echo) {
    MessagePtr request = make_message(kEchoType);
    request->tid = number + 1;
    request->data.append(bytes);
    return connection_->send_message(std::move(request)).error;
  }
  // Not give_up(): once the connection has closed, this may be another thread.
  Completion done = [this, slot](const Error& error) {
    error ? client_.fail(error) : on_transferred(slot);
  };
  if (step_.operation == Step::Operation::put) {
    connection_->put(*memory_.region, slot * memory_.slot_bytes, bytes, std::move(done));
  } else {
    connection_->get(*memory_.region, bytes.data() - memory_.region_noise.data(),
                     destination_of(slot), std::move(done));
  }
  return {};
}

void CheckedTraffic::on_transferred(size_t slot) {
  if (step_.operation == Step::Operation::get) {
    return check(slot, destination_of(slot));
  }
  MessagePtr request = make_message(kReadBackType);
  request->tid = slots_[slot]->number + 1;
  request->front =
      Encoder()
          .put(uint64_t{slot * memory_.slot_bytes}, uint64_t{slots_[slot]->expected.size()})
          .to_buffer();
  if (const SendResult sent = connection_->send_message(std::move(request)); !sent) {
    give_up(sent.error);
  }
}

void CheckedTraffic::on_reply(const Message& reply) {
  const auto slot = std::ranges::find_if(slots_, [&](const std::optional<Transfer>& transfer) {
    return transfer && transfer->number + 1 == reply.tid;
  });
  const bool expected =
      step_.operation == Step::Operation::echo
          ? reply.type == kEchoType && reply.tid == first_ + totals_.completed + 1
          : reply.type == kReadBackType && step_.operation == Step::Operation::put;
  if (slot == slots_.end() || !expected) {
    return give_up(
        {Errc::protocol_error, fmt::format("the reply to request {} is out of order", reply.tid)});
  }
  if (step_.times_round_trips && totals_.round_trips.size() < kMaxRoundTrips) {
    totals_.round_trips.push_back(std::chrono::steady_clock::now() - (*slot)->began_at);
  }
  check(slot - slots_.begin(), reply.data);
}

void CheckedTraffic::check(size_t slot, const BufferList& found) {
  if (given_up_) {
    return;
  }
  const Transfer& transfer = *slots_[slot];
  if (found != transfer.expected) {
    return give_up(
        {Errc::corrupt,
         fmt::format("wrong bytes in transfer {}: {}", transfer.number + 1,
                     describe_difference(transfer.expected.bytes(), found.contiguous().bytes()))});
  }
  totals_.bytes += found.size() * (step_.operation == Step::Operation::get ? 1 : 2);
  completed_ = ++totals_.completed;
  slots_[slot].reset();
  advance();
}

void CheckedTraffic::give_up(const Error& error) {
  given_up_ = true;
  const Error reason = connection_->last_error();
  client_.fail(error.code() == Errc::closed && reason ? reason : error);
}

}  // namespace msgr::tool
