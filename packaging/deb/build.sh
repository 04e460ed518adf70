#!/bin/bash
. packaging/common.sh

root=$work/root docs=$work/root/usr/share/doc/$name
stage "$root" PREFIX=/usr DEFAULTSDIR=/etc/default UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions

# Debian wants compressed manuals, a changelog, and licences in one file that refers to its own copy of Apache's.
gzip -9n "$root"/usr/share/man/man8/*.8
gzip -9n >"$docs/changelog.gz" <<END
$name ($version) unstable; urgency=medium

  * Version $version.

 -- $maintainer  $(date -Ru -d "@$SOURCE_DATE_EPOCH")
END
{
	echo "Use it under the Apache License 2.0 (/usr/share/common-licenses/Apache-2.0) or the MIT License."
	echo
	cat "$docs/LICENSE-MIT"
} >"$docs/copyright"
rm "$docs"/LICENSE-*

# It is no conffile, because dpkg stops to ask whenever both a release and the operator have changed one.
defaults=/etc/default/$name template=/usr/share/$name/default
mv "$root$defaults" "$root$template"

size=$(du -sk "$root" | cut -f1)
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $version
Architecture: $debian_arch
Maintainer: $maintainer
Installed-Size: $size
Depends: libc6 (>= 2.28)
Section: admin
Priority: optional
Description: $summary
$(sed 's/^/ /' packaging/description.txt)
END
(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

# usage: hook SCRIPT ACTION HOOK [FIRST_COMMAND]
hook() {
	# shellcheck disable=SC2016 # for the script to expand
	printf '#!/bin/sh\nset -e\n%s\n[ "$1" = %s ] || exit 0\n%s\n' "${4-}" "$2" "$(sed 1d "packaging/hooks/$3.sh")" >"$root/DEBIAN/$1"
	chmod 755 "$root/DEBIAN/$1"
}
hook postinst configure after-upgrade "[ -e $defaults ] || cp $template $defaults"
hook prerm remove before-removal
hook postrm remove after-removal "[ \"\$1\" != purge ] || rm -rf $defaults /var/lib/$name"

# xz, because older dpkg cannot read zstd.
dpkg-deb --root-owner-group -Zxz --build "$root" "$dist/${name}_${version}_$debian_arch.deb"
