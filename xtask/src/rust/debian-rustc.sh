#!/bin/sh
# Runs the rustc that is unpacked beside this file, on the newer C library that it was built for.
usr=${0%/*}/usr
lib=$usr/lib/$(uname -m)-linux-gnu
exec "$lib"/ld-linux-*.so.* --library-path "$lib:$usr/lib" "$usr/bin/rustc" --sysroot "$usr" "$@"
