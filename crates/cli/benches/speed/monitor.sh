# The loads of monitor.rs. It runs in a lab and in a PID namespace of its own, so that every tool
# sees only these processes. $1 names a part, and $2 is a directory outside the lab.
place=$2
start_monitor() {
    "$place/iocause" monitor --store "$place/store" --device "$(findmnt -no SOURCE .)" "$@" 2>/dev/null &
    monitor=$!
}
cpu_ns() { awk '{ ns += $1 } END { printf "%.0f", ns }' /proc/"$1"/task/*/schedstat; }
status_mb() { awk -v field="$2:" '$1 == field { printf "%.1f", $2 * 1024 / 1e6 }' "/proc/$1/status"; }
maps_mb() { awk '$1 == "memlock:" { bytes += $2 } END { printf "%.1f", bytes / 1e6 }' /proc/"$1"/fdinfo/*; }
requests() { awk '{ print $1 + $5 }' "/sys/dev/block/$(stat -c %Hd:%Ld .)/stat"; }

cost() {
    local seconds=25 name
    local -A pids before
    fio --name=load --numjobs=4 --size=64m --rw=read --create_only=1 >/dev/null
    start_monitor; pids[monitor]=$monitor
    start_monitor_with_metrics
    # An empty ATOPACCT keeps atop from switching process accounting on.
    if command -v atop >/dev/null; then ATOPACCT='' atop -w "$place/atop.log" 1 & pids[atop]=$!; fi
    if command -v iotop-c >/dev/null; then iotop-c --batch --only --delay=1 >/dev/null & pids[iotop-c]=$!; fi
    for load in idle busy; do
        [ $load = idle ] || fio --name=load --numjobs=4 --size=64m --rw=randread --direct=1 \
            --rate_iops=2500 --time_based --runtime=$((seconds + 5)) >/dev/null &
        sleep 4
        local requests_before=$(requests)
        for name in "${!pids[@]}"; do before[$name]=$(cpu_ns "${pids[$name]}" || :); done
        sleep $seconds
        echo "$load: $((($(requests) - requests_before) / seconds)) requests a second"
        for name in "${!pids[@]}"; do
            local pid=${pids[$name]}
            [ -e "/proc/$pid/fdinfo/0" ] || { echo "  $name did not run"; continue; }
            awk -v ns=$(($(cpu_ns "$pid") - ${before[$name]})) -v seconds=$seconds -v name="$name" \
                'BEGIN { printf "  %-18s %.3f%% of a CPU", name, ns / seconds / 1e7 }'
            echo ", $(status_mb "$pid" VmHWM) MB at most, $(maps_mb "$pid") MB of BPF maps"
        done
    done
}

start_monitor_with_metrics() {
    mkdir "$place/second"
    ln "$place/iocause" "$place/second"
    place=$place/second start_monitor --listen 0
    pids[monitor --listen]=$monitor
}

busy() {
    local load='fio --name=load --numjobs=16 --size=16m --rw=randrw --direct=1 --fdatasync=32'
    $load --create_only=1 >/dev/null
    $load --rate_iops=100 --time_based --runtime=34 >/dev/null &
    sleep 2
    start_monitor --for 30s
    wait
}

soak() {
    start_monitor --listen 0 --path-labels
    sleep 2
    "$place/churn" 20000 15 1200 &
    for minute in 2 4 6 8 10 12 14 16 18 20; do
        sleep 120
        echo "minute $minute: $(status_mb $monitor VmRSS) MB, $(maps_mb $monitor) MB of BPF maps," \
            "a store of $(du -sb "$place/store" | cut -f1) bytes, $(($(cpu_ns $monitor) / 1000000)) ms of CPU"
    done
    wait $!
    kill $monitor
    wait
    "$place/iocause" top --store "$place/store" --for 1h --json "$place/soak.json" >/dev/null
    grep -E '^  "(lost_events|watched_seconds)"' "$place/soak.json"
    grep -m1 '"device_write_requests"' "$place/soak.json"
}

"$1"
