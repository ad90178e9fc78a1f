#pragma once

// What another messenger's addresses mean on this host. Only what these functions return is
// compared, dialled or shown to the application.

#include "msg/internal/AddressScope.h"

namespace msgr {

/// The addresses that a dialler claims, less those that mean nothing on this host. If none is left,
/// its undiallable_name().
AddressList addresses_of_dialler(const AddressList& claimed, const SocketEnds& ends);
/// Filters the addresses of the peer that answered a dial of `target`, which is kept as written.
AddressList addresses_of_acceptor(const AddressList& claimed, const Address& target,
                                  const SocketEnds& ends);
/// Which of the addresses from the application to look up and dial. A list with a global address
/// may describe another host, so then only its global addresses count.
AddressList addresses_to_dial(AddressList given);

/// An address that only identifies a messenger on `host`, for when its peer cannot use `address`.
/// It cannot be dialled, differs from those of other messengers there, and survives a restart.
Address undiallable_name(const Address& address, const SocketAddress& host);

}  // namespace msgr
