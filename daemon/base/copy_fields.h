// Converts between a message of the API and its stored form in
// mlstack/internal/stored_replies.proto.
#pragma once

#include <google/protobuf/message.h>

namespace mlstack::base {

// Copies each field that is set in `from` to the field of the same name in `to`, if there is one.
// Field numbers play no part. Fields of one name must have the same type, or both be messages; a
// unit test checks that for every stored message, and lists the fields that have no counterpart.
void CopyFields(const google::protobuf::Message& from, google::protobuf::Message& to);

template <typename To>
To Converted(const google::protobuf::Message& from) {
  To to;
  CopyFields(from, to);
  return to;
}

}  // namespace mlstack::base
