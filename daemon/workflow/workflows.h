#pragma once

#include "daemon/context.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

// The work of each kind of job. The job's summary names the stack.

Status Install(Context& context, const v1::InstallRequest& request, Job& job);
// It needs no network: what remains is resolved among the installed packages.
Status Remove(Context& context, const v1::RemoveRequest& request, Job& job);
// It only moves a link, and needs neither the catalog nor a network.
Status Rollback(Context& context, const v1::RollbackRequest& request, Job& job);
Status Verify(Context& context, const v1::VerifyRequest& request, Job& job);

}  // namespace mlstack
