#!/bin/bash
. packaging/common.sh

root=$work/root
stage "$root" PREFIX=/usr DEFAULTSDIR=/etc/sysconfig
gzip -9n "$root"/usr/share/man/man8/*.8
{
	find "$root" -type d -path "*/$name*" -printf '%%dir /%P\n'
	find "$root" -type f -printf '/%P\n' | sed -E 's|^/etc/|%config(noreplace) &|; s|.*/LICENSE-|%license &|; s|^/usr/share/(doc\|man)/|%doc &|'
} >"$work/files"

rpmbuild --quiet -bb "packaging/rpm/$name.spec" --target "$arch" \
	--define "_topdir $work/rpm" --define "_rpmdir ${RPM_DIRECTORY:-$PWD/$dist}" \
	--define "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm" \
	--define "bridge_version $version" --define "bridge_summary $summary" --define "bridge_maintainer $maintainer" \
	--define "bridge_release ${RPM_RELEASE:-1}" \
	--define "bridge_date $(LC_ALL=C date -u -d "@$SOURCE_DATE_EPOCH" '+%a %b %d %Y')" \
	--define "packaging $PWD/packaging" --define "staged $root" --define "file_list $work/files"
