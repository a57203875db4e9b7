#include "daemon/service/authorize.h"

#include <absl/strings/str_replace.h>
#include <google/protobuf/descriptor.pb.h>

#include "common/base/json.h"

namespace mlstack::service {

v1::Access AccessFor(const google::protobuf::Descriptor& request) {
  const auto& file = *request.file();
  for (int i = 0; i < file.service_count(); ++i) {
    for (int j = 0; j < file.service(i)->method_count(); ++j) {
      const auto& method = *file.service(i)->method(j);
      if (method.input_type() == &request) return method.options().GetExtension(v1::access);
    }
  }
  return v1::ACCESS_UNSPECIFIED;
}

Status Authorize(v1::Access access, const base::Caller& caller, uid_t daemon_uid,
                 const std::function<StatusOr<base::PolkitAnswer>(const std::string&)>& ask) {
  if (access == v1::ACCESS_UNSPECIFIED) {
    return Failure(Reason::kDenied, "not authorized: this call has no access rule");
  }
  if (access == v1::ACCESS_READ || caller.uid == 0 || caller.uid == daemon_uid) {
    return absl::OkStatus();
  }
  const std::string refusal = StrCat("not authorized: uid ", caller.uid, " may not ",
                                     absl::StrReplaceAll(Word(access), {{"_", " "}}));
  if (daemon_uid != 0) {
    return Failure(Reason::kDenied, StrCat(refusal, " in another user's daemon"),
                   "unset MLSTACK_SOCKET to use your own");
  }
  const std::string action = "org.mlstack." + absl::StrReplaceAll(Word(access), {{"_", "-"}});
  const StatusOr<base::PolkitAnswer> answer =
      caller.pid != 0 ? ask(action)
                      : Failure(Reason::kUnavailable, "the calling process is not visible");
  if (!answer.ok()) {
    return Failure(
        Reason::kDenied,
        StrCat(refusal, ", and polkit cannot be asked (", answer.status().message(), ")"),
        "run the command as root, with sudo");
  }
  if (*answer == base::PolkitAnswer::kYes) return absl::OkStatus();
  return Failure(
      *answer == base::PolkitAnswer::kNeedsPassword ? Reason::kNeedsPassword : Reason::kDenied,
      StrCat(refusal, " (polkit action ", action, ")"),
      access == v1::ACCESS_CLEAR_FAULTS || access == v1::ACCESS_MANAGE_SYSTEM
          ? "give an administrator's password at a terminal, or use sudo"
          : "give an administrator's password at a terminal, use sudo, or join the mlstack group: "
            "sudo usermod -aG mlstack $USER");
}

}  // namespace mlstack::service
