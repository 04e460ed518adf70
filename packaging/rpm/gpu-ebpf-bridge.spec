# build.sh defines the rest. No systemd macros are used, because Debian's rpm has none.
%global debug_package %{nil}
%global _build_id_links none
%global __os_install_post %{nil}

Name: gpu-ebpf-bridge
Version: %{bridge_version}
Release: %{bridge_release}
Summary: %{bridge_summary}
License: MIT OR Apache-2.0
Group: System/Monitoring
Packager: %{bridge_maintainer}

%description
%(cat %{packaging}/description.txt)

%install
cp -a %{staged}/. %{buildroot}

%post
%(sed 1d %{packaging}/hooks/after-upgrade.sh)

%preun
[ "$1" -eq 0 ] || exit 0
%(sed 1d %{packaging}/hooks/before-removal.sh)

%postun
[ "$1" -ne 0 ] || rm -rf /var/lib/%{name}
%(sed 1d %{packaging}/hooks/after-removal.sh)

%files -f %{file_list}

%changelog
* %{bridge_date} %{bridge_maintainer} - %{version}-%{release}
- Version %{version}.
