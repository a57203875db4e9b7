#include "client/venv/leases.h"

#include "client/render/terminal.h"
#include "client/venv/witness.h"
#include "common/base/files.h"

namespace mlstack {
namespace {

// Leaves out other users' leases, since their venvs may be in a container, or hidden from root on
// NFS.
StatusOr<std::vector<v1::Lease>> OwnVenvLeases(Daemon& daemon) {
  ASSIGN_OR_RETURN(const v1::Leases leases, daemon.Ask(v1::LeaseRequest()));
  std::vector<v1::Lease> own;
  for (const v1::Lease& lease : leases.leases()) {
    if (lease.uid() == ::geteuid() && lease.holder().starts_with('/')) own.push_back(lease);
  }
  return own;
}

// A venv that cannot be read may still be there.
bool IsMissing(const std::string& venv) {
  return !Exists(JoinPath(venv, kVenvMarker)) && (errno == ENOENT || errno == ENOTDIR);
}

std::string Leased(const v1::Lease& lease) {
  return StrCat("generation ", lease.generation(), " of stack ", lease.stack());
}

}  // namespace

Status ReleaseVenv(Daemon& daemon, const std::string& folder) {
  v1::LeaseRequest request;
  request.set_holder(folder);
  request.set_release(true);
  RETURN_IF_ERROR(daemon.Ask(request).status());
  Witness(folder).Remove();
  return absl::OkStatus();
}

Status ReleaseDeletedVenvs(Daemon& daemon, ReleaseOptions options) {
  ASSIGN_OR_RETURN(const std::vector<v1::Lease> leases, OwnVenvLeases(daemon));
  Strings released;
  for (const v1::Lease& lease : leases) {
    const std::string& venv = lease.holder();
    if (Contains(released, venv)) continue;
    const Witness witness(venv);
    if (!IsMissing(venv)) {
      if (!options.dry_run && !witness.lives()) witness.Renew();
    } else if (witness.saw_deletion()) {
      SayNotice(StrCat("the venv ", venv, " is gone, and ",
                       options.dry_run ? "would no longer keep " : "no longer keeps ",
                       Leased(lease)));
      if (!options.dry_run) RETURN_IF_ERROR(ReleaseVenv(daemon, venv));
      released.push_back(venv);
    } else if (options.names_missing) {
      SayNotice(StrCat("the venv ", venv, witness.lives() ? " has moved" : " was moved or deleted",
                       ", and still keeps ", Leased(lease),
                       ". To let that go: mlstack venv --release ", ShellQuote(venv)));
    }
  }
  return absl::OkStatus();
}

Status SetAsideMovedVenv(Daemon& daemon, const std::string& folder) {
  const Witness witness(folder);
  const bool may_live_on =
      witness.lives() ? !witness.IsOf(folder) : !witness.saw_deletion() && IsMissing(folder);
  if (!may_live_on) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<v1::Lease> leases, OwnVenvLeases(daemon));
  const std::string holder = StrCat(folder, "~", witness.inode());
  bool any = false;
  for (const v1::Lease& lease : leases) {
    if (lease.holder() != folder) continue;
    v1::LeaseRequest request;
    request.set_holder(holder);
    request.set_stack(lease.stack());
    request.set_generation(lease.generation());
    RETURN_IF_ERROR(daemon.Ask(request).status());
    any = true;
  }
  if (any) witness.PassTo(holder);
  return absl::OkStatus();
}

Status TrackVenv(Daemon& daemon, const std::string& folder) {
  Witness(folder).Renew();
  ASSIGN_OR_RETURN(const std::vector<v1::Lease> leases, OwnVenvLeases(daemon));
  for (const v1::Lease& lease : leases) {
    const std::string& earlier = lease.holder();
    if (earlier != folder && IsMissing(earlier) && Witness(earlier).IsOf(folder))
      RETURN_IF_ERROR(ReleaseVenv(daemon, earlier));
  }
  return absl::OkStatus();
}

}  // namespace mlstack
