target_sources(msgr_objects PRIVATE AuthName.cc AuthRegistry.cc None.cc Secret.cc)
