#!/bin/bash
# Writes an OCI archive to dist/. It needs no base image, registry or container engine.
. packaging/common.sh

root=$work/root
install -D -t "$root/usr/bin" "$binary" "$stalls"
install -D -m 644 -t "$root/usr/share/doc/$name" LICENSE-*
# The NVIDIA Container Toolkit writes a loader cache to /etc.
mkdir "$root/etc"

# The parts of glibc that the daemon links against, and those that NVML does.
parts=(lib{c.so.6,dl.so.2,m.so.6,pthread.so.0,rt.so.1})
loader=$(readelf --program-headers "$binary" | sed -n 's/.*program interpreter: \(.*\)]/\1/p')
if [[ $arch == "$(uname -m)" ]]; then
	glibc=$(dirname "$(ldd "$binary" | grep -om1 '/[^ ]*/libc\.so\.6')")
	install -D "$loader" "$root$loader"
	install -D -t "$root$glibc" "${parts[@]/#/$glibc/}"
else
	packaging/deps.sh "glibc-$arch"
	glibc=/usr/$arch-linux-gnu/lib
	install -D "$glibc/${loader##*/}" "$root$loader"
	install -D -t "$root/lib/$arch-linux-gnu" "${parts[@]/#/$glibc/}"
fi
for licence in /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 /usr/share/licenses/glibc/*; do
	[[ ! -f $licence ]] || install -D -m 644 "$licence" "$root$licence"
done

image=${IMAGE:-localhost/$name:$version}
buildah=(buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs)
"${buildah[@]}" build --quiet --isolation chroot --platform "linux/$debian_arch" --timestamp "$SOURCE_DATE_EPOCH" \
	--file packaging/container/Containerfile --label "org.opencontainers.image.version=$version" --tag "$image" "$root"
archive=$dist/$name-$version-$arch.oci.tar
"${buildah[@]}" push --quiet "$image" "oci-archive:$archive:$image"
"${buildah[@]}" rmi --all >/dev/null
echo "$archive holds $image"
