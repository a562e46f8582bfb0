# A real server, named in place of the manner, when cold, short of memory, capped and beside a hog.
case $manner in *.hog) lab=size=1g,bandwidth=50m ;; *) lab=size=1g ;; esac
# A hog is run on a disk of a set speed, since on a fast one it may hardly slow the server.
is_hogged() { [[ $manner = *.hog ]]; }
# The results are the file that the flags end with, with the condition's name added.
watch() { iocause explain "${flags[@]:0:${#flags[@]}-1}" "${flags[-1]}.$1" "${@:2}"; }
evict() { sync -f .; find "$1" -type f -size +64k -exec dd if={} iflag=nocache count=0 status=none \;; }
hog() {
    (while [ ! -e calm ]; do dd if=/dev/zero of=backup bs=4M count=4 conv=fsync,notrunc; done) >/dev/null 2>&1 &
    afterwards "touch '$PWD/calm'; wait $!"
    sleep 0.3
}
limit memory memory.limit_in_bytes 1G
memory=$group
limit blkio blkio.throttle.read_iops_device "$(device) 0"
blkio=$group
confined() { sh -c "echo \$\$ >$memory/cgroup.procs; echo \$\$ >$blkio/cgroup.procs; exec \"\$@\"" sh "$@"; }
cap() { for side in read write; do echo "$(device) $1" >"$blkio/blkio.throttle.${side}_iops_device"; done; }

# serve CONDITION LOAD...: watches the server for a while under that load.
serve() {
    "${@:2}" >/dev/null 2>&1 &
    local client=$!
    watch "$1" --pid "$server" --for 2s
    kill "$client"
    wait "$client" || :
}

# serve_once CONDITION LOAD...: the same for all of a load that ends, which a fast machine cannot outrun.
serve_once() {
    mkfifo said
    iocause explain "${flags[@]:0:${#flags[@]}-1}" "${flags[-1]}.$1" --pid "$server" 2>said &
    local watcher=$!
    { read -r _; "${@:2}" >/dev/null 2>&1; kill "$watcher"; cat >&2; } <said
    wait "$watcher" || :
}

postgres() {
    local nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
    export PGHOST=$PWD PGUSER=test PGDATABASE=postgres
    chmod 777 .
    $nobody initdb --no-sync --auth=trust --username=test data >/dev/null
    confined $nobody pg_ctl -D data -l log -o "-c listen_addresses= -c shared_buffers=8MB -k $PWD" -s -w start
    afterwards "$nobody pg_ctl -D data -m immediate -s stop; sleep 0.2"
    server=$(head -n 1 data/postmaster.pid)
    if is_hogged; then
        pgbench --initialize --scale=1 --quiet 2>/dev/null
        sync -f .
        hog; serve hog pgbench --no-vacuum --time=60
        return
    fi
    pgbench --initialize --scale=8 --quiet 2>/dev/null
    psql -XAtqc CHECKPOINT
    # Many lookups to a statement, so that the server's time does not depend on the client's speed.
    echo 'SELECT sum((SELECT abalance FROM pgbench_accounts WHERE aid = n)) FROM
          (SELECT (random() * 800000)::int n FROM generate_series(1, 200) OFFSET 0) keys' >lookups
    local lookups='pgbench --no-vacuum --time=60 --file=lookups'
    evict data/base; serve_once cold ${lookups/--time=60/--transactions=20}
    evict data/base; cap 200; serve capped $lookups; cap 0
    evict data/base; echo 64M >"$memory/memory.limit_in_bytes"
    $lookups --time=2 >/dev/null; serve memory $lookups
}

redis() {
    local options="--port 0 --unixsocket $PWD/socket --dir data --save '' --appendonly yes --appendfsync always"
    mkdir data
    start() { eval "confined redis-server $options --daemonize yes --pidfile $PWD/pid" >/dev/null; }
    ask() { redis-cli -s socket "$@" >/dev/null 2>&1; }
    start
    afterwards 'ask shutdown nosave; sleep 0.3'
    until ask ping; do sleep 0.05; done
    server=$(cat pid)
    local sets='redis-benchmark -s socket -t set -d 1000 -r 20000 -c 2 -n 100000000'
    if is_hogged; then hog; serve hog $sets; return; fi
    serve plain $sets
    cap 100; serve capped $sets; cap 0
}

rocksdb() {
    local bench='db_bench --db=data --num=150000 --value_size=800 --compression_type=none --cache_size=1048576'
    local join="echo \$\$ >$memory/cgroup.procs; echo \$\$ >$blkio/cgroup.procs; exec"
    local reads="$join $bench --use_existing_db --benchmarks=readrandom --duration=2 >/dev/null 2>&1"
    if is_hogged; then
        hog; watch hog -- sh -c "$bench --benchmarks=overwrite --sync --writes=30 >/dev/null 2>&1"
        return
    fi
    $bench --benchmarks=fillseq,flush >/dev/null 2>&1
    evict data; watch cold -- sh -c "${reads/--duration=2/--reads=8000}"
    evict data; cap 200; watch capped -- sh -c "${reads/--duration=2/--reads=300}"; cap 0
    evict data; echo 48M >"$memory/memory.limit_in_bytes"
    sh -c "${reads/--duration=2/--reads=40000}"; watch memory -- sh -c "${reads/--duration=2/--reads=20000}"
}

"${manner%.hog}"
