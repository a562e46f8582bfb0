//! Turns the table of system calls into the arrays that the BPF programs are handed. The object
//! itself holds no call number, since those differ between architectures.

use super::record::{
    ABSENT, FILE_TYPES, IS_WRITE, Layout, NOTHING, SYSCALLS, Shape, WaitCode, shaped,
};
use super::unreported;
use crate::inspect::requests::{Args, FlagBits, Length, Name, Request};
use iocause_core::FileId;
use iocause_core::event::{Activity, Direction};
use iocause_core::wait::CallKind;
use iocause_traces::syscalls::{self, Poll, Rwf, Syscall, Tracers, Wait};

/// Decoding a call with these arguments shows which of them it takes for what.
const MARKERS: Args = [1 << 20, 2 << 20, 3 << 20, 4 << 20, 5 << 20, 6 << 20];

const _: () = assert!(syscalls::NUMBER_LIMIT <= SYSCALLS);

pub struct SyscallTable {
    pub layouts: [Layout; SYSCALLS],
    requests: [Request; SYSCALLS],
    kinds: [CallKind; SYSCALLS],
}

impl SyscallTable {
    pub fn new() -> Self {
        let (mut layouts, mut requests) = ([NOTHING; SYSCALLS], [Request::Nothing; SYSCALLS]);
        let mut kinds = [CallKind::Other; SYSCALLS];
        for (number, kind) in syscalls::numbered(Tracers::BPF) {
            let request = match kind {
                // The kernel's half sends only those with MS_SYNC, which the markers lack.
                Syscall::SyncMapping => Request::FlushMapping { address: MARKERS[0] },
                _ => Request::of(kind, &MARKERS).unwrap_or(Request::Nothing),
            };
            requests[number as usize] = request;
            layouts[number as usize] = layout(kind, request);
            kinds[number as usize] = call_kind(kind, request);
        }
        for (number, kind, layout) in unreported::calls() {
            (kinds[number as usize], layouts[number as usize]) = (kind, layout);
        }
        Self { layouts, requests, kinds }
    }

    pub fn kind(&self, number: u16) -> CallKind {
        self.kinds.get(usize::from(number)).copied().unwrap_or(CallKind::Other)
    }

    pub fn has_shape(&self, number: u16, shape: Shape) -> bool {
        self.layouts.get(usize::from(number)).is_some_and(|layout| layout.shape == shape as u8)
    }

    /// What a call is, with markers in place of its arguments.
    pub fn request(&self, number: u16) -> Option<&Request> {
        self.requests.get(usize::from(number))
    }

    /// Puts the arguments that a record carries back in their places.
    pub fn arguments(&self, number: u16, offset: u64, len: u64, extra: u32) -> Args {
        let mut args = Args::default();
        let layout = self.layouts.get(usize::from(number)).unwrap_or(&NOTHING);
        for (at, value) in
            [(layout.offset_at, offset), (layout.len_at, len), (layout.extra_at, extra.into())]
        {
            if let Some(argument) = args.get_mut(usize::from(at)) {
                *argument = value;
            }
        }
        args
    }
}

pub fn position(marker: u64) -> u8 {
    MARKERS.iter().position(|known| *known == marker).map_or(ABSENT, |at| at as u8)
}

fn call_kind(kind: Syscall, request: Request) -> CallKind {
    match request {
        Request::Transfer(transfer) => transfer.direction.op(FileId(0), 0, 0).into(),
        Request::Copy { .. } => CallKind::Write,
        Request::Open { .. } => CallKind::Open,
        Request::Close(_) => CallKind::Close,
        Request::OnDescriptor(_, make) | Request::OnName(_, make) => {
            make(FileId(0), &MARKERS).into()
        }
        Request::Rename(..) => CallKind::Rename,
        Request::FlushEverything | Request::FlushMapping { .. } => CallKind::Flush,
        _ if kind == Syscall::Fcntl => CallKind::Lock,
        _ => CallKind::Other,
    }
}

fn on_name(shape: Shape, name: Name) -> Layout {
    Layout {
        descriptor_at: position(name.directory as u64),
        path_at: position(name.address),
        ..shaped(shape)
    }
}

fn layout(kind: Syscall, request: Request) -> Layout {
    let with_arguments = |layout: Layout| match kind {
        // A record's third number has 32 bits, and this call's mode is the one that fits.
        Syscall::Allocate => Layout { offset_at: 2, len_at: 3, extra_at: 1, ..layout },
        _ => Layout { offset_at: 1, len_at: 2, extra_at: 3, ..layout },
    };
    let on_descriptor = Layout { descriptor_at: 0, ..shaped(Shape::OnDescriptor) };
    match request {
        Request::Transfer(transfer) => Layout {
            bits: if transfer.direction == Direction::Write { IS_WRITE } else { 0 },
            offset_at: transfer.offset.map_or(ABSENT, position),
            len_at: if let Length::Bytes(len) = transfer.len { position(len) } else { ABSENT },
            extra_at: if matches!(kind, Syscall::Transfer(.., Rwf::Flags)) { 5 } else { ABSENT },
            ..shaped(Shape::ReadWrite)
        },
        Request::Copy { from, to, .. } => Layout {
            descriptor_at: position(from.descriptor as u64),
            path_at: position(from.offset_address),
            second_at: position(to.descriptor as u64),
            offset_at: position(to.offset_address),
            ..shaped(Shape::Copy)
        },
        Request::Open { name, flags: FlagBits::Given(bits) } => {
            Layout { extra_at: position(bits), ..on_name(Shape::Open, name) }
        }
        Request::Open { name, flags: FlagBits::At(_) } => {
            Layout { bits: 1, ..on_name(Shape::Open, name) }
        }
        Request::Close(_) => Layout { bits: 1, ..on_descriptor },
        Request::OnDescriptor(..) => with_arguments(on_descriptor),
        Request::OnName(name, _) => with_arguments(on_name(Shape::OnPath, name)),
        Request::Rename(from, to) => {
            Layout { second_at: position(to.address), ..on_name(Shape::Rename, from) }
        }
        Request::Map { .. } => {
            Layout { descriptor_at: 4, offset_at: 5, len_at: 1, ..shaped(Shape::Mmap) }
        }
        Request::FlushEverything => shaped(Shape::Sync),
        Request::FlushMapping { .. } => Layout { offset_at: 0, ..shaped(Shape::Msync) },
        Request::Opaque(_) | Request::Nothing => wait_layout(kind),
    }
}

fn wait_layout(kind: Syscall) -> Layout {
    let waits_for =
        |shape, activity| Layout { bits: WaitCode::of(activity) as u8, ..shaped(shape) };
    match (kind, kind.wait()) {
        (Syscall::SubmitAio, _) => shaped(Shape::AioSubmit),
        (Syscall::EnterRing, _) => shaped(Shape::UringEnter),
        (Syscall::Fcntl, _) => Layout { descriptor_at: 0, ..shaped(Shape::Locks) },
        (_, Wait::For(Activity::AsyncFileIo)) => shaped(Shape::AioWait),
        (Syscall::Futex, wait) => waits_for(Shape::Futex, wait.activity()),
        // The task's state tells these apart better than the call does.
        (_, Wait::For(Activity::OtherDisk) | Wait::Signal | Wait::Operand) => NOTHING,
        (_, Wait::For(activity)) => waits_for(Shape::Waits, activity),
        (_, Wait::Polled(Poll::Array)) => shaped(Shape::Poll),
        (_, Wait::Polled(Poll::Sets)) => shaped(Shape::Select),
        (_, Wait::Polled(Poll::Epoll)) => shaped(Shape::Epoll),
    }
}

/// What a wait on a descriptor counts as, by the top four bits of its mode.
pub fn descriptor_waits() -> [u8; FILE_TYPES] {
    std::array::from_fn(|file_type| {
        let activity = syscalls::wait_on_mode((file_type as libc::mode_t) << 12, None);
        WaitCode::of(activity.unwrap_or(Activity::Other)) as u8
    })
}
