//! The options that fio has and iocause does not, so that they are told apart from mistakes.

const NAMES: &str = "\
    atomic block_error_percentiles bs_is_seq_rand bwavgtime cgroup cgroup_nodelete cgroup_weight \
    clocksource cmd_type cmdprio cmdprio_bssplit cmdprio_class cmdprio_percentage cpumask \
    cpus_allowed cpus_allowed_policy dedupe_global dedupe_mode dedupe_percentage \
    dedupe_working_set_percentage error_dump exec_postrun exec_prerun exit_what \
    experimental_verify fill_device fill_fs flow flow_id flow_sleep flow_watermark \
    force_async gid gtod_cpu hugepage-size ignore_error ignore_zone_limits iomem iomem_align \
    iopsavgtime ioscheduler job_max_open_zones latency_percentile latency_run latency_target \
    latency_window lockfile lockmem log_alternate_epoch log_alternate_epoch_clock_id \
    log_compression log_compression_cpus log_entries log_hist_coarseness log_hist_msec \
    log_max_value log_prio log_store_compressed max_latency max_open_zones mem mem_align \
    merge_blktrace_file merge_blktrace_iters merge_blktrace_scalars nice nonvectored nowait \
    numa_cpu_nodes numa_mem_policy opendir prio prioclass profile rate_cycle rate_ignore_thinktime \
    rate_iops_min rate_min ratecycle ratemin read_beyond_wp read_iolog_chunked \
    replay_align replay_scale replay_skip replay_time_scale serialize_overlap significant_figures \
    softrandommap sqthread_poll_cpu stats sync_file_range thinktime_blocks_type \
    thinktime_iotime thinktime_spin trim_backlog trim_backlog_batch trim_percentage \
    trim_verify_zero uid uncached unique_filename unit_base userspace_reap verify_async \
    verify_async_cpus verify_backlog verify_backlog_batch verify_offset verify_state_load write_barrier \
    write_hint write_hist_log write_iolog zone_reset_frequency zone_reset_threshold zonecapacity \
    zonerange zonesize zoneskip";

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.split(' ')
}

/// Why a run with `key` is refused; `None` if fio has no such option either.
pub fn reason(key: &str) -> Option<String> {
    if key.starts_with("exec_") {
        return Some(format!("'{key}' is refused: iocause never runs a command from a job file"));
    }
    names().find(|name| *name == key).map(|_| format!("iocause does not support fio's '{key}'"))
}
