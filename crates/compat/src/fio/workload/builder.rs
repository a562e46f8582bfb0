//! Adds jobs to a workload, one at a time and in order, as fio sets them up.

use super::catalog::{self, Catalog};
use super::context::{Context, Placement};
use super::iolog::Log;
use super::random::{Choice, Seeds};
use super::sizing::{self, Region, Sizes};
use super::task::Task;
use super::{Jobs, Member, checks, worker};
use crate::fio::input::job::{READ, WRITE};
use crate::fio::input::{Job, Remarks};
use crate::script::ScriptError;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::text::from_os;
use iocause_core::units::{show_bytes, show_count, show_plural};
use iocause_workload::plan::{Loaded, Plan, PlannedFile, PlannedJob};
use iocause_workload::{
    CacheState, FileAction, MAX_FILES, MAX_WORKERS, Metric, Phase, Place, Rank, SteadyState, Step,
    Tolerance, Worker, Workload,
};
use std::path::PathBuf;
use std::sync::Arc;

/// `FALLOC_FL_KEEP_SIZE`.
const KEEP_SIZE: u8 = 1;

pub struct Builder<'a> {
    context: Context<'a>,
    workload: Workload,
    remarks: Remarks,
    catalog: Catalog,
    members: Vec<Member>,
    planned: Vec<PlannedJob>,
    unlinked: Vec<FileId>,
    region_count: usize,
    group: usize,
    entropy: u64,
}

impl<'a> Builder<'a> {
    pub fn new(workload: Workload, remarks: Remarks, context: Context<'a>) -> Self {
        Self {
            context,
            entropy: workload.settings.rank.entropy.unwrap_or_else(|| context.host.entropy()),
            workload,
            remarks,
            catalog: Catalog::default(),
            members: Vec::new(),
            planned: Vec::new(),
            unlinked: Vec::new(),
            region_count: 0,
            group: 0,
        }
    }

    pub fn add_job(&mut self, mut job: Job) -> Result<(), ScriptError> {
        job.access.seed = self.workload.settings.seed.or(job.access.seed);
        if job.amount.time_based && job.amount.runtime.is_zero() {
            job.amount.time_based = false;
            self.remarks
                .note(job.origin_of("time_based").error("it has no effect without runtime"));
        }
        self.check_limits(&job)?;
        checks::check_job(&job, self.context.placement, &mut self.remarks);
        catalog::check_directories(&job, &self.context, &mut self.remarks);
        let is_first = self.members.is_empty();
        self.group += usize::from(!is_first && (job.order.stonewall || job.order.new_group));
        if is_first || job.order.stonewall {
            self.workload.phases.push(Phase::new(job.name(), Vec::new()));
        }
        let after = self.awaited(&job)?;
        let log = job.access.iolog.as_ref().map(|name| Log::read(name, &job, self.context.host));
        let log = log.transpose().map_err(|problem| job.origin_of("read_iolog").error(problem))?;
        let (job, log) = (Arc::new(job), log.map(Arc::new));
        // fio numbers the first clone, and then the others from the last one down.
        let (first, clones) = (self.members.len(), job.order.clones);
        for clone in 0..clones {
            let number = first + 1 + ((clones - clone) % clones) as usize;
            let task = self.task(&job, clone, number, log.clone());
            if clone == 0 {
                self.planned.push(planned(&task, self.workload.phases.len()));
            }
            self.add_worker(task, clone, after.clone());
        }
        self.members[first + 1..].reverse();
        Ok(())
    }

    fn check_limits(&mut self, job: &Job) -> Result<(), ScriptError> {
        let clones = job.order.clones as usize;
        let named = job.files.names.len();
        let files = if named > 0 { named } else { job.files.count.unwrap_or(1) as usize };
        self.region_count += clones * files;
        let (limit, what) = if self.members.len() + clones > MAX_WORKERS {
            (MAX_WORKERS, "jobs, clones included")
        } else if self.region_count > MAX_FILES {
            (MAX_FILES, "files, counting each job's apart")
        } else {
            return Ok(());
        };
        Err(job.origin.error(format!("the limit is {} {what}", show_count(limit as u64))))
    }

    /// The workers of this phase that `wait_for` names. Those of earlier phases have ended.
    fn awaited(&self, job: &Job) -> Result<Vec<usize>, ScriptError> {
        let Some(name) = &job.order.wait_for else { return Ok(Vec::new()) };
        let named: Vec<_> =
            self.members.iter().filter(|member| member.job.name() == name).collect();
        if named.is_empty() {
            let problem = format!("wait_for: no earlier job is named '{name}'");
            return Err(job.origin_of("wait_for").error(problem));
        }
        let phase = self.workload.phases.len() - 1;
        Ok(named
            .iter()
            .filter(|member| member.phase == phase)
            .map(|member| member.worker)
            .collect())
    }

    fn task(&mut self, job: &Arc<Job>, clone: u32, number: usize, log: Option<Arc<Log>>) -> Task {
        let rank = self.workload.settings.rank.index as usize;
        let mut seeds = Seeds::new(&job.access, rank * MAX_WORKERS + number, self.entropy);
        let Sizes { regions, size_bytes, io_bytes } = match &log {
            Some(log) => self.logged_sizes(job, log),
            None => self.sizes(job, clone, seeds),
        };
        let access = &job.access;
        let largest_bytes = regions.iter().map(|region| region.len).max().unwrap_or(0);
        seeds.widen_for(largest_bytes / access.overall_block_bounds().0);
        let may_rewrite = access.writes && access.is_random && !access.visits_once();
        let is_warm = job.files.pre_read || self.workload.settings.cache == Some(CacheState::Warm);
        let task = Task {
            job: job.clone(),
            number,
            regions,
            size_bytes,
            io_bytes,
            pass_bytes: size_bytes.max(io_bytes.filter(|_| may_rewrite).unwrap_or(0)),
            total_bytes: io_bytes.unwrap_or(size_bytes).saturating_mul(job.amount.loops),
            seeds,
            run_mark: self.entropy,
            invalidates: job.files.invalidate && !is_warm,
            is_peer: self.context.placement == Placement::AsNamed,
            log,
        };
        if task.log.is_none() {
            self.provide_files(&task);
        }
        task
    }

    fn sizes(&mut self, job: &Job, clone: u32, seeds: Seeds) -> Sizes {
        let rank = if job.files.are_unique { Rank::default() } else { self.workload.settings.rank };
        let number_on = |rank: u32| rank.saturating_mul(job.order.clones).saturating_add(clone);
        let paths = catalog::paths(job, clone, number_on(rank.index), &self.context);
        let ids: Vec<_> =
            paths.iter().map(|path| self.catalog.id(path, job, &self.context)).collect();
        let mut sizes_on = |rank: u32| {
            let generator = &mut seeds.generator(Choice::FileSize);
            sizing::sizes(job, number_on(rank), &ids, &mut self.catalog, generator)
        };
        let own = sizes_on(rank.index);
        let is_common = !job.files.names.is_empty() || !job.files.name_format.contains("$jobnum");
        if rank.count > 1 && is_common && job.queue.engine.touches_files() {
            // The first rank lays the files out, and the last one reaches furthest into them.
            for region in sizes_on(rank.count - 1).regions {
                self.provide(job, region);
            }
            self.workload.shared_files.extend(ids);
        }
        own
    }

    fn provide(&mut self, job: &Job, region: Region) {
        let action = job.queue.engine.file_action();
        let needs_data = job.access.reads
            || job.access.trim.is_some()
            || job.files.overwrite
            || job.queue.engine.is_mapped();
        let entry = self.catalog.entry(region.file);
        entry.is_made_by_job |= action == Some(FileAction::Create);
        if !(entry.is_made_by_job && action.is_some()) {
            entry.provide(job, region.start + region.len, needs_data);
        }
    }

    fn logged_sizes(&mut self, job: &Job, log: &Log) -> Sizes {
        let mut regions = Vec::new();
        for logged in &log.files {
            let is_users_choice =
                job.access.iolog_redirect.is_some() || self.context.placement == Placement::AsNamed;
            let file = match is_users_choice {
                true => self.catalog.id(&logged.path, job, &self.context),
                false => self.catalog.stand_in(&logged.path, job, &self.context),
            };
            let len = logged.read_end.max(logged.write_end);
            if job.queue.engine.touches_files() {
                let entry = self.catalog.entry(file);
                entry.provide(job, logged.read_end, true);
                entry.provide(job, len.max(1), false);
                if logged.write_end > 0 {
                    entry.mark_written();
                }
            }
            regions.push(Region {
                file,
                start: 0,
                len,
                file_bytes: len,
                is_device: self.catalog.entry(file).is_device(),
            });
        }
        Sizes { regions, size_bytes: log.total_bytes, io_bytes: None }
    }

    fn provide_files(&mut self, task: &Task) {
        let job = &task.job;
        let mut problem = checks::size_problem(task);
        let action = job.queue.engine.file_action();
        for region in task.regions.iter().filter(|_| job.queue.engine.touches_files()) {
            let entry = self.catalog.entry(region.file);
            if entry.found.is_none()
                && (!job.files.may_create || job.verify.only)
                && entry.spec.grows_to_bytes == 0
            {
                let option = if job.verify.only { "verify_only" } else { "allow_file_create=0" };
                let path = from_os(entry.spec.place.path());
                problem =
                    problem.or(Some(format!("{path} must exist, since the job has {option}")));
            }
            self.provide(job, *region);
            let entry = self.catalog.entry(region.file);
            let changes = action.map_or(job.writes(), |action| action != FileAction::Stat);
            if changes || job.files.unlink_each_loop {
                entry.mark_written();
            }
            self.unlinked
                .extend(Some(region.file).filter(|_| job.files.unlink && !entry.is_device()));
            if job.files.unlink_each_loop && (entry.is_device() || job.access.reads) {
                problem = Some("unlink_each_loop is for jobs that only write regular files".into());
            }
        }
        if let Some(problem) = problem {
            self.remarks.refuse(job.origin.error(problem));
        }
    }

    fn add_worker(&mut self, task: Task, clone: u32, after: Vec<usize>) {
        let job = task.job.clone();
        let phase_index = self.workload.phases.len() - 1;
        let phase = &mut self.workload.phases[phase_index];
        // fio drops only clean pages, so there a later job may read what an earlier one wrote.
        if phase_index > 0 && task.invalidates && !task.is_peer && job.queue.engine.touches_files()
        {
            phase.evicts.extend(task.regions.iter().map(|region| region.file));
        }
        let worker = phase.workers.len();
        let name = match job.order.clones {
            1 => job.name().to_owned(),
            _ => format!("{}.{clone}", job.name()),
        };
        phase.workers.push(worker::of_task(task, name, after));
        let shared =
            self.members.last().filter(|last| job.report.by_group && last.group == self.group);
        let steady_state = steady_state(&job).map(|goal| {
            let index = shared.and_then(|last| last.steady_state).unwrap_or_else(|| {
                phase.steady_states.push(goal);
                phase.steady_states.len() - 1
            });
            phase.steady_states[index].workers.push(worker);
            index
        });
        let (group, phase) = (self.group, phase_index);
        self.members.push(Member { job, clone, group, phase, worker, steady_state });
    }

    pub fn finish(mut self) -> Jobs {
        let mut reservations = Vec::new();
        for (index, entry) in self.catalog.entries.iter().enumerate() {
            let (file, len) = (FileId(index as u32), entry.reserved_bytes);
            if len > 0 {
                let open = Op::Open { file, flags: OpenFlags::WRITE };
                let reserve = Op::Allocate { file, offset: 0, len, mode: KEEP_SIZE };
                reservations.extend([open, reserve, Op::Close { file }].map(Step::Do));
            }
        }
        if !reservations.is_empty() {
            let worker = Worker::of_steps("reserve", 0, move || reservations.clone().into_iter());
            self.workload.setup.push(Phase::new("reserve", vec![worker]));
        }
        for phase in &mut self.workload.phases {
            phase.evicts.sort_unstable();
            phase.evicts.dedup();
        }
        let unlinked = self.take_unlinked();
        let entries = self.catalog.entries.iter();
        let files = entries.map(|entry| PlannedFile::new(&entry.spec, entry.found)).collect();
        self.workload.files = self.catalog.entries.into_iter().map(|entry| entry.spec).collect();
        let Remarks { refusals, notes, .. } = self.remarks;
        let plan = Plan { refusals, notes, ..Plan::new(&self.workload, self.planned, files) };
        Jobs { loaded: Loaded { workload: self.workload, plan }, members: self.members, unlinked }
    }

    fn take_unlinked(&mut self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for id in std::mem::take(&mut self.unlinked) {
            let entry = self.catalog.entry(id);
            let Place::Named { path, .. } = &entry.spec.place else { continue };
            if self.context.placement == Placement::AsNamed {
                paths.push(path.clone());
            } else if entry.found.is_some() {
                let path = iocause_core::text::printable(&from_os(path));
                self.remarks.note(format!("unlink: {path} stays, since this run did not make it"));
            }
        }
        paths
    }
}

fn steady_state(job: &Job) -> Option<SteadyState> {
    let amount = &job.amount;
    let goal = amount.steady.filter(|_| amount.steady_window.as_secs() > 0)?;
    let tolerance = if goal.is_percent { Tolerance::PercentOfMean } else { Tolerance::Absolute };
    Some(SteadyState {
        workers: Vec::new(),
        metric: if goal.of_bytes { Metric::Bytes } else { Metric::Calls },
        by_slope: goal.of_slope,
        tolerance: tolerance(goal.limit),
        window_seconds: amount.steady_window.as_secs() as u32,
        ramp_seconds: amount.steady_ramp.as_secs() as u32,
    })
}

fn planned(task: &Task, phase: usize) -> PlannedJob {
    let (job, access) = (&task.job, &task.job.access);
    let blocks = |direction| match access.block_bounds(direction) {
        (least, most) if least == most => show_bytes(least),
        (least, most) => format!("{} to {}", show_bytes(least), show_bytes(most)),
    };
    let mut sizes: Vec<String> = [(access.reads, READ), (access.writes, WRITE)]
        .into_iter()
        .filter(|(is_used, _)| *is_used)
        .map(|(_, direction)| blocks(direction))
        .collect();
    sizes.dedup();
    let options = job.settings.iter().map(|set| (set.name.to_owned(), set.value.clone().into()));
    PlannedJob {
        name: job.name().to_owned(),
        phase,
        workers: job.order.clones.into(),
        pattern: Some(match &access.iolog {
            Some(name) => format!("replay {name}"),
            None if job.queue.engine.file_action().is_some() => {
                show_plural(task.regions.len() as u64, "file")
            }
            None => format!("{}, {}", access.pattern_name(), sizes.join(" and ")),
        }),
        engine: job.queue.engine.name().to_owned(),
        depth: if job.queue.engine.queues() { job.queue.depth } else { 1 },
        bytes_each: task.expected_bytes(),
        runtime_seconds: Some(job.amount.runtime.as_secs_f64()).filter(|seconds| *seconds > 0.0),
        options: options.collect(),
    }
}
