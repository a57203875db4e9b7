# Packages a finished build, which release/pack.sh has installed below mlstack_tree. Dependencies are
# named by library or by path, which are the same on Fedora, RHEL and SUSE.

%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global _buildhost localhost
%global units mlstack-update.timer mlstack-update.service mlstack-exporter.service mlstackd.socket mlstackd.service

Name: mlstack
Version: %{mlstack_version}
Release: 1
Summary: PyTorch and ROCm stacks that are checked on your AMD GPU
License: NOASSERTION
# The daemon knows its own package by this.
Vendor: mlstack project
Recommends: bubblewrap, ca-certificates, gcc-c++, git-core, polkit, python3, python3-devel, xz, zstd
Recommends: /usr/bin/gpg, libatomic.so.1()(64bit), libquadmath.so.0()(64bit)

%description
mlstack picks the ROCm build that has kernels for the machine's cards, keeps
CUDA packages out, and tests every change on the GPU before it takes effect.
Any change can be rolled back. It also tells people, scripts and schedulers
whether the GPUs are well, and names the cause when ROCm does not work.

Start the service with "systemctl enable --now mlstackd". Members of the
mlstack group change stacks without a password.

%install
cp -a '%{mlstack_tree}/usr' '%{buildroot}'
cd '%{buildroot}/usr'
rm sbin/mlstack-setup share/man/man8/mlstack-setup.8 share/mlstack/org.mlstack.pkla
mv share/zsh/vendor-completions share/zsh/site-functions
gzip -9n share/man/man?/*

# The administrator starts the service. An upgrade restarts what is running.
%post
systemd-sysusers /usr/lib/sysusers.d/mlstack.conf || :
mkdir -p /etc/mlstack/catalog.d
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  ! systemctl is-active --quiet dbus.service || systemctl reload dbus.service || :
fi

%preun
if [ "$1" = 0 ]; then
  [ ! -d /run/systemd/system ] || systemctl stop %{units} || :
  for unit in %{units}; do rm -f /etc/systemd/system/*.wants/$unit; done
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  [ "$1" = 0 ] || systemctl try-restart mlstackd.service mlstack-exporter.service || :
fi
[ "$1" != 0 ] ||
  echo "mlstack: keeping the stacks in /var/lib/mlstack and the settings in /etc/mlstack"

%files
/usr/bin/*
/usr/sbin/*
/usr/libexec/mlstack
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/lib/tmpfiles.d/*
/usr/share/bash-completion/completions/*
/usr/share/dbus-1/*/*
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man?/*
/usr/share/mlstack
/usr/share/polkit-1/*/*
/usr/share/zsh/site-functions/*
%dir /usr/share/doc/mlstack
%doc /usr/share/doc/mlstack/README.md
%doc /usr/share/doc/mlstack/docs
%license /usr/share/doc/mlstack/notices
