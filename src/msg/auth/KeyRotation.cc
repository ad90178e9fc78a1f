// The steps of a rotation. Two keyrings that are at most one step apart accept each other's key:
//
//   after step   dials with   accepts
//   (none)       old          old
//   1            old          old, new
//   2            new          old, new
//   3            new          new

#include <fmt/core.h>

#include <functional>

#include "msg/Log.h"
#include "msg/auth/Keyring.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/KeyringText.h"
#include "msg/auth/LockedKeyring.h"

namespace msgr {
namespace {

/// Changes the keys, or returns why it must not. It returns nothing if all is well.
using RotationStep = std::function<std::string(KeyEntry& keys)>;

constexpr const char* kRetireFirst =
    "it still has the old key of the last rotation; retire that first";

Result<KeyringEdit> take_rotation_step(const std::string& path, std::string_view name,
                                       const RotationStep& step) {
  LockedKeyring file(
      path, fmt::format("cannot change the keys of {} in {}", printable(name), printable(path)));
  const Result<Secret> text = file.lock_and_read(LockedKeyring::Purpose::replace);
  if (!text) {
    return text.error();
  }
  Result<KeyTable> table = parse_keyring(as_text(text->bytes()), path, BadSecondKey::refused);
  if (!table) {
    return table.error();
  }
  const auto found = table->find(name);
  if (found == table->end()) {
    return missing_key_error(path, name);
  }
  KeyEntry& keys = found->second;
  const KeyEntry before = keys;
  if (const std::string objection = step(keys); !objection.empty()) {
    return file.refusal(objection);
  }
  if (keys == before) {
    return KeyringEdit::unchanged;
  }

  const Result<Secret> new_text = with_keys_replaced(as_text(text->bytes()), name, keys);
  if (!new_text) {
    return file.refusal(new_text.error().message());
  }
  if (new_text->size() > kMaxKeyringBytes) {
    return file.refusal("it is full; remove the keys that are out of use");
  }
  if (const auto reread = parse_keyring(as_text(new_text->bytes()), path, BadSecondKey::refused);
      !reread || *reread != *table) {
    return file.refusal("write each of its keys on a plain line of its own");
  }
  if (Error error = file.replace(new_text->bytes())) {
    return error;
  }
  return KeyringEdit::changed;
}

std::string make_pending(KeyEntry& keys, const Key& fresh) {
  if (keys.old) {
    return kRetireFirst;
  }
  keys.pending = keys.pending.value_or(fresh);  // The first may have been handed out.
  return {};
}

}  // namespace

Result<KeyringEdit> add_pending_key(const std::string& path, std::string_view name) {
  // Which of the two is needed is known only once the file is locked.
  const Result<Key> aes = random_key(kKeyTypeAes);
  const Result<Key> aes256k = random_key(kKeyTypeAes256k);
  if (!aes || !aes256k) {
    return aes ? aes256k.error() : aes.error();
  }
  return take_rotation_step(path, name, [&](KeyEntry& keys) {
    return make_pending(keys, keys.type == kKeyTypeAes256k ? *aes256k : *aes);
  });
}

Result<KeyringEdit> add_pending_key_of_type(const std::string& path, std::string_view name,
                                            KeyType type) {
  const Result<Key> fresh = random_key(static_cast<uint16_t>(type));
  if (!fresh) {
    return fresh.error();
  }
  return take_rotation_step(path, name, [&](KeyEntry& keys) -> std::string {
    if (keys.pending && keys.pending->type != fresh->type) {
      return "it has a pending key of another type; cancel that first, on every keyring";
    }
    return make_pending(keys, *fresh);
  });
}

Result<KeyringEdit> import_pending_key(const std::string& path, std::string_view name,
                                       const std::string& source_path) {
  const Result<KeyTable> source = read_keyring(source_path, BadSecondKey::refused);
  if (!source) {
    return source.error();
  }
  const auto found = source->find(name);
  if (found == source->end()) {
    return missing_key_error(source_path, name);
  }
  const KeyEntry& theirs = found->second;
  const Key fresh = theirs.pending.value_or(theirs.current());
  const Key outgoing = theirs.old.value_or(theirs.current());
  return take_rotation_step(path, name, [&](KeyEntry& keys) -> std::string {
    if (!theirs.second()) {
      return printable(source_path) + " has no pending key for it; export it after rotating it";
    }
    if (keys.current() == fresh) {
      return keys.old ? ""
                      : printable(source_path) +
                            " is from a rotation that has finished here; export it anew";
    }
    if (keys.current() != outgoing) {
      return fmt::format(
          "{} replaces another key than the one here; is it from this cluster and "
          "this rotation?",
          printable(source_path));
    }
    if (keys.old) {
      return kRetireFirst;
    }
    if (keys.pending && keys.pending != fresh) {
      return "it has another pending key; cancel one of the two, and rotate on one keyring only";
    }
    keys.pending = fresh;
    return {};
  });
}

Result<KeyringEdit> switch_to_pending_key(const std::string& path, std::string_view name) {
  return take_rotation_step(path, name, [](KeyEntry& keys) -> std::string {
    if (keys.pending) {
      keys = KeyEntry{*keys.pending, std::nullopt, keys.current()};
    }
    return keys.old ? "" : "it has no pending key to switch to; rotate it, or import one, first";
  });
}

Result<KeyringEdit> retire_old_key(const std::string& path, std::string_view name) {
  return take_rotation_step(path, name, [](KeyEntry& keys) -> std::string {
    keys.old.reset();
    return keys.pending ? "it still dials with the old key; switch every keyring first" : "";
  });
}

Result<KeyringEdit> cancel_pending_key(const std::string& path, std::string_view name) {
  return take_rotation_step(path, name, [](KeyEntry& keys) -> std::string {
    keys.pending.reset();
    return keys.old ? "it dials with the new key already; finish the rotation" : "";
  });
}

}  // namespace msgr
