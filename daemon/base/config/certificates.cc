#include "daemon/base/config/certificates.h"

#include "common/base/files.h"

namespace mlstack::base {

std::optional<std::string> SystemCertificateFile() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (auto real = RealPath(path); real.ok()) return *std::move(real);
  }
  return std::nullopt;
}

Strings SystemCertificatePaths() {
  Strings paths;
  if (auto file = SystemCertificateFile()) paths.push_back(*std::move(file));
  if (auto folder = RealPath("/etc/ssl/certs"); folder.ok()) paths.push_back(*std::move(folder));
  return paths;
}

}  // namespace mlstack::base
