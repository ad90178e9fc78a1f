#include "msg/async/rdma/wire/SideChannel.h"

namespace msgr::rdma {

SideChannel::SideChannel(std::unique_ptr<ConnectedSocket> socket, Handler& handler)
    : socket_(std::move(socket)), handler_(&handler), peer_(socket_->info().peer) {
  socket_->start(*this);
}

void SideChannel::send(const Record& record) {
  if (connected_) {
    BufferList bytes = encode_record(record);
    socket_->send(bytes);
  }
}

void SideChannel::close() {
  socket_->close();
  handler_ = nullptr;
}

void SideChannel::on_connected() {
  connected_ = true;
  local_ = socket_->info().local;
  handler_->on_channel_open();
}

void SideChannel::on_data(Bytes bytes) {
  unread_ += as_text(bytes);
  while (handler_ != nullptr && read_record()) {
  }
}

bool SideChannel::read_record() {
  if (!kRecordMagic.starts_with(std::string_view(unread_).substr(0, kRecordMagic.size()))) {
    socket_->set_receiving(false);
    std::exchange(handler_, nullptr)->on_foreign_bytes();
    return false;
  }
  if (unread_.size() < kRecordHeadBytes) {
    return false;
  }
  const Result<size_t> size = record_bytes(as_bytes(unread_).first(kRecordHeadBytes));
  if (size && unread_.size() < *size) {
    return false;
  }
  const Result<Record> record = size ? decode_record(as_bytes(unread_).first(*size)) : size.error();
  if (!record) {
    socket_->set_receiving(false);
    std::exchange(handler_, nullptr)->on_channel_failed(record.error());
    return false;
  }
  unread_.erase(0, *size);
  handler_->on_record(*record);
  return true;
}

void SideChannel::on_closed(Error reason) {
  if (handler_ != nullptr) {
    // The end of this stream says nothing about the one that the queue pair carries.
    const bool orderly = reason.code() == Errc::end_of_stream;
    handler_->on_channel_failed(
        {orderly ? Errc::connection_lost : reason.code(), reason.message()});
  }
}

}  // namespace msgr::rdma
