target_sources(msgr_objects PRIVATE IniFile.cc)
