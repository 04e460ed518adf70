#!/bin/bash
. packaging/common.sh

folder=$name-$version-linux-$arch
stage "$work/$folder" PREFIX=/usr/local DEFAULTSDIR=/etc/default
tar --create --gzip --file "$dist/$folder.tar.gz" --directory "$work" --sort=name --owner=0 --group=0 --numeric-owner \
	--mtime="@$SOURCE_DATE_EPOCH" "$folder"
