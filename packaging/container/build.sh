#!/bin/bash
# Writes an OCI archive to dist/. It needs no base image, registry or container engine.
. packaging/common.sh

root=$work/root
install -D "$binary" "$root/usr/bin/$name"
install -D -m 644 -t "$root/usr/share/doc/$name" LICENSE-*
# The NVIDIA Container Toolkit writes a loader cache to /etc.
mkdir "$root/etc"

# This machine's glibc: what the daemon links against, and what NVML does.
libraries=$(ldd "$binary" | grep -o '/[^ ]*')
glibc=$(dirname "$(grep -m1 '/libc\.so' <<<"$libraries")")
for library in $libraries "$glibc"/lib{dl.so.2,m.so.6,pthread.so.0,rt.so.1}; do
	install -D "$library" "$root$library"
done
for licence in /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 /usr/share/licenses/glibc/*; do
	[[ ! -f $licence ]] || install -D -m 644 "$licence" "$root$licence"
done

image=${IMAGE:-localhost/$name:$version}
buildah=(buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs)
"${buildah[@]}" build --quiet --isolation chroot --timestamp "$SOURCE_DATE_EPOCH" --file packaging/container/Containerfile \
	--label "org.opencontainers.image.version=$version" --tag "$image" "$root"
archive=dist/$name-$version-$arch.oci.tar
"${buildah[@]}" push --quiet "$image" "oci-archive:$archive:$image"
"${buildah[@]}" rmi --all >/dev/null
echo "$archive holds $image"
