#pragma once

// Lists the fields of a struct for encoding.h. The order of the fields is the format.
#define PACKRUN_FIELDS(...)          \
  template <class Archive>           \
  void serialize(Archive& archive) { \
    archive(__VA_ARGS__);            \
  }
