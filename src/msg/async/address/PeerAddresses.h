#pragma once

// What another messenger's addresses mean on this host. Only what these functions return is
// compared, dialled or shown to the application.

#include "msg/internal/AddressScope.h"

namespace msgr {

/// Of the addresses that a dialler claims, those that hold here; never none.
AddressList addresses_of_dialler(const AddressList& claimed, const SocketEnds& ends);
/// The same for the peer that answered a dial of `target`, which stays as it was written.
AddressList addresses_of_acceptor(const AddressList& claimed, const Address& target,
                                  const SocketEnds& ends);
/// Of a list that the application gives, those to look up and to dial. One with a global address
/// may describe another host, so only its global addresses count.
AddressList addresses_to_dial(AddressList given);

/// For a messenger on `host` whose `address` is of no use to its peer: a name that cannot be
/// dialled, differs from its neighbours', and is the same after a restart.
Address undiallable_name(const Address& address, const SocketAddress& host);

}  // namespace msgr
