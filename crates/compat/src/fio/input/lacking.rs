//! The options that fio has and iocause does not, so that they are told apart from mistakes.

use iocause_core::units::parse_size;

/// Each is followed by the value, if any, that leaves fio doing what it does without the option.
const OPTIONS: &str = "\
    atomic=0 block_error_percentiles=0 bs_is_seq_rand=0 cgroup cgroup_nodelete=0 cgroup_weight \
    cmd_type cmdprio cmdprio_bssplit cmdprio_class cmdprio_percentage=0 dedupe_global=0 \
    dedupe_mode=repeat dedupe_percentage=0 dedupe_working_set_percentage=5 error_dump=0 \
    exec_postrun exec_prerun exit_what=group experimental_verify=0 fill_device=0 fill_fs=0 \
    flow_watermark force_async=0 gid gtod_cpu hipri_percentage=100 hugepage-size=2m ignore_error \
    ignore_zone_limits=0 iomem=malloc iomem_align=0 ioscheduler job_max_open_zones=0 \
    lockfile=none lockmem=0 log_alternate_epoch=0 log_alternate_epoch_clock_id log_compression=0 \
    log_compression_cpus log_entries=1024 log_hist_coarseness=0 log_hist_msec=0 log_max_value=0 \
    log_prio=0 log_store_compressed=0 max_latency=0 max_open_zones=0 mem=malloc mem_align=0 \
    merge_blktrace_file merge_blktrace_iters merge_blktrace_scalars nonvectored nowait=0 \
    numa_cpu_nodes numa_mem_policy opendir profile rate_cycle=1000 rate_ignore_thinktime=0 \
    rate_iops_min=0 rate_min=0 ratecycle=1000 ratemin=0 read_beyond_wp=0 read_iolog_chunked=0 \
    replay_align=0 replay_scale=1 replay_skip replay_time_scale=100 serialize_overlap=0 \
    softrandommap=0 sqthread_poll_cpu stat_type=stat stats=1 sync_file_range \
    thinktime_blocks_type=complete thinktime_iotime=0 thinktime_spin=0 trim_backlog=0 \
    trim_backlog_batch=0 trim_percentage=0 trim_verify_zero=1 uid uncached=0 \
    unit_base=0 userspace_reap=0 verify_async=0 verify_async_cpus verify_offset=0 \
    verify_state_load=0 write_barrier=0 write_hint=none write_hist_log zone_reset_frequency \
    zone_reset_threshold zonecapacity=0 zonerange=0 zonesize=0 zoneskip=0";

pub fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS.split(' ').map(|option| option.split_once('=').map_or(option, |(name, _)| name))
}

/// Whether `value` asks for nothing that iocause does not do already.
pub fn is_default(key: &str, value: &str) -> bool {
    let default = OPTIONS.split(' ').find_map(|option| option.strip_prefix(key)?.strip_prefix('='));
    let meaning = |text: &str| parse_size(text).map_err(|_| text.to_lowercase());
    default.is_some_and(|default| {
        meaning(default) == meaning(if value.is_empty() { "1" } else { value })
    })
}

/// Why a run with `key` is refused; `None` if fio has no such option either.
pub fn reason(key: &str) -> Option<String> {
    if key.starts_with("exec_") {
        return Some(format!("'{key}' is refused: iocause never runs a command from a job file"));
    }
    names().find(|name| *name == key).map(|_| format!("iocause does not support fio's '{key}'"))
}
