#!/bin/sh
# node.sh OWN_DISK DISK HIDDEN COMMAND...
# The first process of a test host. Every host has its disk at the same path, with other files in
# it, and none can see the package's source.
set -e
mount --bind "$1" "$2"
mount -t tmpfs -o ro none "$3"
mount -t tmpfs none /dev/shm
cd "$2"
shift 3
"$@"
