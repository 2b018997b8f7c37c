#!/usr/bin/env bash
# Usage, as root: start_hub.sh WORK_DIRECTORY REPOSITORY USER...
# Create the users and run JupyterHub until standard input closes. This must be process 1 of new
# mount and PID namespaces, so that its accounts, files and processes all end with it.
set -euo pipefail
[ $$ = 1 ] || { echo "Run this under: unshare --mount --pid --fork" >&2 && exit 2; }
work_directory=$1
repository=$2
shift 2
umask 022

layers=$work_directory/layers
mkdir "$layers"
mount -t tmpfs tmpfs "$layers"

# Redirect writes under a directory to memory. The directory also becomes world-readable.
mount_overlay() {
    local layer
    layer=$(mktemp -d -p "$layers")
    mkdir "$layer/upper" "$layer/work"
    mount -t overlay overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" "$1"
}

# Python and the repository may be under a private home directory, which the users must traverse.
for path in "$repository" "$(command -v python)" "$(realpath "$(command -v python)")"; do
    while path=$(dirname "$path") && [ "$path" != / ]; do
        [ -n "$(find "$path" -maxdepth 0 -perm -o+x)" ] || mount_overlay "$path"
    done
done
mount_overlay /etc
mount -t tmpfs -o mode=755 tmpfs /srv

mkdir /srv/home
for user in "$@"; do
    useradd --no-log-init --create-home --base-dir /srv/home --shell /bin/bash "$user"
done
cd "$repository"
bash -e "$work_directory/setup.sh"

mkdir /srv/jupyterhub
cd /srv/jupyterhub
jupyterhub --config "$work_directory/jupyterhub_config.py" </dev/null &
read -r || true
