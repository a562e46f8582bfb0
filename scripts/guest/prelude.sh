# What every script in a guest begins with. It starts as root in /mnt, which is empty and in memory.
# What it leaves in $OUT is copied to its own folder. Mounts under /mnt, processes, cgroups, volumes
# and the mode of preemption are undone afterwards.
#
# /dev/vda, /dev/vdb and /dev/vdc are empty disks of 2 GiB. The last moves only 16 MiB a second.
set -eEuo pipefail
trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR

# format DEVICE [FILESYSTEM [MKFS_FLAG...]]: makes ext4 or the like, and enters it at /mnt/disk.
format() {
    local device=$1 filesystem=${2:-ext4}
    shift $(($# < 2 ? 1 : 2))
    # Otherwise a kernel thread goes on writing to the disk in the background.
    [ "$filesystem" != ext4 ] || set -- -b 4096 -N 8192 -J size=16 -E lazy_itable_init=0 "$@"
    "mkfs.$filesystem" -q "$@" "$device"
    mount --mkdir -t "$filesystem" "$device" /mnt/disk
    chmod 777 /mnt/disk
    cd /mnt/disk
}

# cold MEBIBYTES [NAME]: writes a file, `data` by default, none of which is cached.
cold() { dd if=/dev/zero of="${2:-data}" bs=1M count="$1" oflag=direct conv=fsync status=none; }

# explain NAME ARGUMENT...: runs `iocause explain`, and keeps its result under that name.
explain() { iocause explain --json "$OUT/$1.json" "${@:2}"; }

# cgroup NAME [FILE VALUE]: makes a cgroup of version 2 and sets a limit. NAME may have slashes.
cgroup() {
    local group=/sys/fs/cgroup/$1
    mkdir -p "$group"
    [[ $1 != */* ]] || echo +io +memory >"${group%/*}/cgroup.subtree_control"
    [ $# = 1 ] || echo "$3" >"$group/$2"
}

# within CGROUP COMMAND...: runs a command, or one of these functions, in a cgroup.
within() { (echo $BASHPID >"/sys/fs/cgroup/$1/cgroup.procs" && "${@:2}"); }

# number DEVICE: prints its number, such as 254:0.
number() { stat --dereference --format %Hr:%Lr "$1"; }

# preempt none|voluntary|full
preempt() { echo "$1" >/sys/kernel/debug/sched/preempt; }

