#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <concepts>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "msg/Address.h"
#include "msg/Buffer.h"
#include "msg/Entity.h"
#include "msg/Error.h"

namespace msgr {

static_assert(std::endian::native == std::endian::little, "msgr needs a little-endian host");

/// Integers, floating-point numbers, bool and enums: encoded as their little-endian bytes.
template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

namespace detail {

// The types below are matched exactly, so that a class which derives from one of them, or converts
// to one, keeps the encoding that it has chosen.
template <typename T>
inline constexpr bool kIsArray = false;
template <typename T, size_t Size>
inline constexpr bool kIsArray<std::array<T, Size>> = true;

/// A set or a map, ordered or not.
template <typename T>
concept UniqueKeys = requires(T items, typename T::value_type item) {
  typename T::key_type;
  items.insert(std::move(item)).second;
};

template <typename T>
struct ItemOf {
  using type = typename T::key_type;
  static size_t bucket(const T& items, const type& item) { return items.bucket(item); }
};
template <typename T>
  requires requires { typename T::mapped_type; }
struct ItemOf<T> {
  using type = std::pair<typename T::key_type, typename T::mapped_type>;
  static size_t bucket(const T& items, const type& item) { return items.bucket(item.first); }
};

/// Holds every duration that can be encoded, and overflows for none.
template <typename Period = std::nano>
using WideDuration = std::chrono::duration<long double, Period>;

}  // namespace detail

/// Writes values in Ceph's encoding. To encode a struct, give it `void encode(Encoder&) const`.
///
///     Scalar                         its bytes
///     string, Buffer, BufferList     a u32 length, and the bytes
///     vector, set, map               a u32 count, and the items; also for the unordered ones
///     pair, std::array               the items
///     optional                       a bool, and the value if there is one
///     std::chrono::duration          i32 seconds, i32 nanoseconds; at most 68 years either way,
///                                    and a longer one is written as that
///     EntityName                     u8 type, i64 number
///     Address, AddressList           as Ceph's entity_addr_t and entity_addrvec_t
class MSGR_API Encoder {
 public:
  template <typename... Values>
  Encoder& put(const Values&... values) {
    (put_one(values), ...);
    return *this;
  }

  /// Bytes with no length in front.
  Encoder& put_raw(Bytes bytes) {
    out_ += as_text(bytes);
    return *this;
  }

  /// Writes what `fields()` puts as a block with a version and a length, so that later versions can
  /// add fields at its end. A decoder that supports at least `compat_version` reads the fields that
  /// it knows, and skips the rest.
  template <std::invocable Fields>
  Encoder& versioned(uint8_t version, uint8_t compat_version, Fields fields) {
    put(version, compat_version, uint32_t{0});
    const size_t start = out_.size();
    fields();
    const uint32_t length = checked_length(out_.size() - start);
    std::memcpy(out_.data() + start - sizeof length, &length, sizeof length);
    return *this;
  }

  Bytes bytes() const { return as_bytes(out_); }
  Buffer to_buffer() const { return Buffer::copy_of(out_); }

 private:
  /// Throws std::length_error beyond 32 bits.
  static uint32_t checked_length(size_t length);

  template <Scalar T>
  void put_one(const T& value) {
    put_raw(std::as_bytes(std::span(&value, 1)));
  }
  void put_one(std::string_view text) { put(checked_length(text.size())).put_raw(as_bytes(text)); }
  void put_one(const BufferList& list);
  template <typename T>
  void put_one(const std::vector<T>& items) {
    if constexpr (std::same_as<T, Address>) {
      begin_address_list();
    }
    put(checked_length(items.size()));
    for (const T& item : items) {
      put(item);
    }
  }
  template <detail::UniqueKeys T>
    requires(!requires(const T& value, Encoder& out) { value.encode(out); })
  void put_one(const T& items) {
    put(checked_length(items.size()));
    for (const auto& item : items) {
      put(item);
    }
  }
  template <typename T>
    requires detail::kIsArray<T>
  void put_one(const T& items) {
    for (const auto& item : items) {
      put(item);
    }
  }
  template <std::integral Rep, typename Period>
  void put_one(const std::chrono::duration<Rep, Period>& time) {
    put_duration(time);
  }
  template <std::same_as<EntityName> T>
  void put_one(const T& name) {
    put(name.type, name.number);
  }
  template <std::same_as<Address> T>
  void put_one(const T& address) {
    put_address(address);
  }
  template <typename First, typename Second>
  void put_one(const std::pair<First, Second>& pair) {
    put(pair.first, pair.second);
  }
  template <typename T>
  void put_one(const std::optional<T>& item) {
    put(item.has_value());
    if (item) {
      put(*item);
    }
  }
  template <typename T>
    requires requires(const T& value, Encoder& out) { value.encode(out); }
  void put_one(const T& value) {
    value.encode(*this);
  }

  void put_duration(detail::WideDuration<> time);
  void put_address(const Address& address);
  void begin_address_list();

  std::string out_;
};

/// Reads what an Encoder wrote. The bytes must outlive the Decoder, and may come from an untrusted
/// peer. After the first failure every read gives zero or empty, so check error() once at the end.
/// To decode a struct, give it `void decode(Decoder&)`.
class MSGR_API Decoder {
 public:
  /// `version` is what version() reports outside any versioned() block.
  explicit Decoder(Bytes bytes, uint16_t version = 0) : rest_(bytes), version_(version) {}

  template <typename... Values>
  Decoder& get(Values&... values) {
    (get_one(values), ...);
    return *this;
  }

  template <typename T>
  T read() {
    T value{};
    get(value);
    return value;
  }

  /// The next `size` bytes; empty after a failure.
  Bytes get_raw(size_t size);

  /// Reads an Encoder::versioned() block with `fields()`, which may ask version(). Fails if the
  /// block needs a decoder newer than `supported_version`.
  template <std::invocable Fields>
  Decoder& versioned(uint8_t supported_version, Fields fields) {
    if (const std::optional<Outer> outer = enter(supported_version)) {
      fields();
      leave(*outer);
    }
    return *this;
  }

  /// The version that the enclosing block or message was written with.
  uint16_t version() const { return version_; }
  size_t remaining() const { return rest_.size(); }

  /// Marks the input as bad, for example if a value is out of range. Only the first reason is kept.
  void fail(std::string reason);
  const Error& error() const { return error_; }

 private:
  struct Outer {
    Bytes rest;
    uint16_t version;
  };

  std::optional<Outer> enter(uint8_t supported_version);
  void leave(const Outer& outer);

  /// Calls `item()` as often as the count in front says. The count must not exceed the bytes
  /// left, and the nesting is limited, so input cannot exhaust the memory or the stack.
  template <typename Item>
  void repeat(Item item) {
    for (uint32_t left = open_container(); left > 0 && !error_; --left) {
      item();
    }
    --depth_;
  }
  uint32_t open_container();
  /// Keys that were chosen to share a bucket would make a hash table take quadratic time.
  void check_collisions(size_t collisions, size_t bytes_read);
  /// Fails if it lies outside the range.
  detail::WideDuration<> get_duration(detail::WideDuration<> least, detail::WideDuration<> most);

  template <Scalar T>
  void get_one(T& value) {
    const Bytes bytes = get_raw(sizeof value);
    value = T{};
    if (!bytes.empty()) {
      std::memcpy(&value, bytes.data(), sizeof value);
    }
  }
  void get_one(bool& value) { value = read<uint8_t>() != 0; }
  void get_one(std::string& text) { text = as_text(get_raw(read<uint32_t>())); }
  void get_one(BufferList& list) { list = read<Buffer>(); }
  void get_one(Buffer& buffer) { buffer = Buffer::copy_of(get_raw(read<uint32_t>())); }
  void get_one(EntityName& name) { get(name.type, name.number); }
  void get_one(Address& address);
  void get_one(AddressList& addresses);
  template <typename T>
  void get_one(std::vector<T>& items) {
    items.clear();
    repeat([&] { items.push_back(read<T>()); });
  }
  template <detail::UniqueKeys T>
    requires(!requires(T& value, Decoder& in) { value.decode(in); })
  void get_one(T& items) {
    items.clear();
    [[maybe_unused]] size_t collisions = 0;
    [[maybe_unused]] const size_t before = remaining();
    repeat([&] {
      auto item = read<typename detail::ItemOf<T>::type>();
      if constexpr (requires { items.bucket_size(0); }) {
        if (!items.empty()) {
          collisions += items.bucket_size(detail::ItemOf<T>::bucket(items, item));
          check_collisions(collisions, before - remaining());
        }
      }
      items.insert(std::move(item));
    });
  }
  template <typename T>
    requires detail::kIsArray<T>
  void get_one(T& items) {
    for (auto& item : items) {
      get(item);
    }
  }
  template <std::integral Rep, typename Period>
  void get_one(std::chrono::duration<Rep, Period>& time) {
    using Wanted = std::chrono::duration<Rep, Period>;
    const detail::WideDuration<Period> wide = get_duration(Wanted::min(), Wanted::max());
    time = Wanted(static_cast<Rep>(wide.count()));
  }
  template <typename First, typename Second>
  void get_one(std::pair<First, Second>& pair) {
    get(pair.first, pair.second);
  }
  template <typename T>
  void get_one(std::optional<T>& item) {
    item = read<bool>() ? std::optional<T>(read<T>()) : std::nullopt;
  }
  template <typename T>
    requires requires(T& value, Decoder& in) { value.decode(in); }
  void get_one(T& value) {
    value.decode(*this);
  }

  Bytes rest_;
  uint16_t version_;
  unsigned depth_ = 0;
  Error error_;
};

}  // namespace msgr
