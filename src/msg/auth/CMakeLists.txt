target_sources(msgr_objects PRIVATE
  AuthName.cc
  AuthRegistry.cc
  Cephx.cc
  CephxSeal.cc
  CurrentKeys.cc
  KeyTable.cc
  Keyring.cc
  KeyringFile.cc
  None.cc
  Psk.cc
  PskTls.cc
  Secret.cc)
