target_sources(msgr_objects PRIVATE Secret.cc)
