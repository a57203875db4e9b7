// Makes a user's venv over a generation of a stack, for `mlstack venv`, `app` and `sync`.
#pragma once

#include "client/rpc/daemon.h"

namespace mlstack {

// Returns the canonical form of `path`, by which a lease names the venv there.
StatusOr<std::string> VenvFolder(const std::string& path);

// Returns the stack under the venv, or "" if mlstack did not make the venv.
std::string StackUnder(const std::string& folder);

std::optional<uint32_t> GenerationUnder(const std::string& folder);

// A folder beside a venv, in which its next version is built.
struct Draft {
  std::string folder;
  // `mlstack sync` keeps the venv in step with a project.
  bool synced = false;
};

// Writes the files of the venv at `folder`, there or in the draft. Returns the exit status of a
// script that reports its own errors.
StatusOr<int> WriteVenv(const v1::Launch& launch, const std::string& folder,
                        const Draft& draft = {});

// Calls `move`, which puts the venv at `folder` over the generation, and moves its lease there.
Status UnderLease(Daemon& daemon, const v1::Launch& launch, const std::string& folder,
                  const std::function<Status()>& move);

// Makes the venv or moves it to this generation, and takes a lease for it. Returns the exit status.
StatusOr<int> MakeVenv(Daemon& daemon, const v1::Launch& launch, const std::string& folder);

}  // namespace mlstack
