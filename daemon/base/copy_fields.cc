#include "daemon/base/copy_fields.h"

#include <vector>

namespace mlstack::base {

void CopyFields(const google::protobuf::Message& from, google::protobuf::Message& to) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& reader = *from.GetReflection();
  const auto& writer = *to.GetReflection();
  std::vector<const Field*> fields;
  reader.ListFields(from, &fields);
  for (const Field* source : fields) {
    const Field* target = to.GetDescriptor()->FindFieldByName(source->name());
    if (target == nullptr) continue;
    const bool is_list = source->is_repeated();
    for (int i = 0; i < (is_list ? reader.FieldSize(from, source) : 1); ++i) {
#define MLSTACK_COPY(TYPE, Type)                                                       \
  case Field::CPPTYPE_##TYPE:                                                          \
    is_list ? writer.Add##Type(&to, target, reader.GetRepeated##Type(from, source, i)) \
            : writer.Set##Type(&to, target, reader.Get##Type(from, source));           \
    break
      switch (source->cpp_type()) {
        MLSTACK_COPY(INT32, Int32);
        MLSTACK_COPY(INT64, Int64);
        MLSTACK_COPY(UINT32, UInt32);
        MLSTACK_COPY(UINT64, UInt64);
        MLSTACK_COPY(FLOAT, Float);
        MLSTACK_COPY(DOUBLE, Double);
        MLSTACK_COPY(BOOL, Bool);
        MLSTACK_COPY(ENUM, EnumValue);
        MLSTACK_COPY(STRING, String);
        case Field::CPPTYPE_MESSAGE:
          is_list
              ? CopyFields(reader.GetRepeatedMessage(from, source, i),
                           *writer.AddMessage(&to, target))
              : CopyFields(reader.GetMessage(from, source), *writer.MutableMessage(&to, target));
      }
#undef MLSTACK_COPY
    }
  }
}

}  // namespace mlstack::base
