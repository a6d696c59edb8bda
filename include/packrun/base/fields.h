#pragma once

// Lists the fields of a struct for encoding.h. The order of the fields is the format.

/// For a message, or a stored value that will never gain a field.
#define PACKRUN_FIELDS(...)          \
  template <class Archive>           \
  void serialize(Archive& archive) { \
    archive(__VA_ARGS__);            \
  }

/// For a struct that state folders hold. Fields may be added at its end: a reader passes over those that it
/// does not know, and leaves those that the writer did not know at their defaults.
#define PACKRUN_RECORD(...)          \
  template <class Archive>           \
  void serialize(Archive& archive) { \
    archive.record(__VA_ARGS__);     \
  }

namespace packrun {

/// In a PACKRUN_RECORD, this stands before the first field that state format 1 lacks.
struct SinceFormat2 {};
inline constexpr SinceFormat2 kSinceFormat2;

}  // namespace packrun
