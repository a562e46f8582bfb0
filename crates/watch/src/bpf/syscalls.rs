//! Tells the kernel's half what each system call is. Call numbers differ between architectures, so
//! the BPF object holds none.

use super::record::{ABSENT, IS_WRITE, Layout, SYSCALLS, Shape, WAITS};
use crate::inspect::requests::{Args, FlagBits, Length, Name, Request};
use iocause_core::event::{Activity, Direction};
use iocause_sys::procfs::SystemCall;
use libc::c_long;

/// Decoding a call with these arguments shows which of them it takes for what.
const MARKERS: Args = [1 << 20, 2 << 20, 3 << 20, 4 << 20, 5 << 20, 6 << 20];

const NOTHING: Layout = Layout {
    shape: Shape::Ignored as u8,
    bits: 0,
    descriptor_at: ABSENT,
    path_at: ABSENT,
    second_at: ABSENT,
    offset_at: ABSENT,
    len_at: ABSENT,
    extra_at: ABSENT,
};

pub struct Table {
    pub layouts: [Layout; SYSCALLS],
    requests: [Request; SYSCALLS],
}

impl Table {
    pub fn new() -> Self {
        let requests = std::array::from_fn(|number| {
            Request::decode(&SystemCall { number: number as c_long, args: MARKERS })
        });
        let layouts = std::array::from_fn(|number| layout(number as c_long, requests[number]));
        Self { layouts, requests }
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

fn shaped(shape: Shape) -> Layout {
    Layout { shape: shape as u8, ..NOTHING }
}

fn on_name(shape: Shape, name: Name) -> Layout {
    Layout {
        descriptor_at: position(name.directory as u64),
        path_at: position(name.address),
        ..shaped(shape)
    }
}

fn layout(number: c_long, request: Request) -> Layout {
    let with_arguments = |layout: Layout| match number {
        // A record's third number has 32 bits, and this call's mode is the one that fits.
        libc::SYS_fallocate => Layout { offset_at: 2, len_at: 3, extra_at: 1, ..layout },
        _ => Layout { offset_at: 1, len_at: 2, extra_at: 3, ..layout },
    };
    let on_descriptor = Layout { descriptor_at: 0, ..shaped(Shape::OnDescriptor) };
    match request {
        Request::Transfer(transfer) => Layout {
            bits: if transfer.direction == Direction::Write { IS_WRITE } else { 0 },
            offset_at: transfer.offset.map_or(ABSENT, position),
            len_at: if let Length::Bytes(len) = transfer.len { position(len) } else { ABSENT },
            extra_at: if number == libc::SYS_pwritev2 { 5 } else { ABSENT },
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
        Request::Map { .. } => Layout { descriptor_at: 4, ..shaped(Shape::Mmap) },
        Request::FlushEverything => shaped(Shape::Sync),
        Request::FlushMapping { .. } | Request::Opaque(_) | Request::Nothing => {
            other_layout(number)
        }
    }
}

fn waits_for(activity: Activity) -> Layout {
    let wait = WAITS.iter().position(|wait| *wait == Some(activity));
    Layout { bits: wait.unwrap_or(WAITS.len() - 1) as u8, ..shaped(Shape::Waits) }
}

fn other_layout(number: c_long) -> Layout {
    /// The libc crate lacks this one.
    const SYS_IO_PGETEVENTS: c_long = if cfg!(target_arch = "x86_64") { 333 } else { 292 };
    match number {
        libc::SYS_msync => shaped(Shape::Msync),
        libc::SYS_io_submit => shaped(Shape::AioSubmit),
        libc::SYS_io_uring_enter => shaped(Shape::UringEnter),
        libc::SYS_io_getevents | SYS_IO_PGETEVENTS => waits_for(Activity::AsyncFileIo),
        libc::SYS_fcntl => shaped(Shape::Fcntl),
        libc::SYS_flock | libc::SYS_semop | libc::SYS_semtimedop => waits_for(Activity::FileLock),
        libc::SYS_futex | libc::SYS_futex_waitv => shaped(Shape::Futex),
        libc::SYS_ppoll => shaped(Shape::Poll),
        libc::SYS_pselect6 => shaped(Shape::Select),
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => shaped(Shape::Epoll),
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => {
            waits_for(Activity::Timer)
        }
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3 => {
            waits_for(Activity::Child)
        }
        libc::SYS_tee | libc::SYS_vmsplice => waits_for(Activity::Pipe),
        libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_connect
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg => waits_for(Activity::Socket),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => shaped(Shape::Poll),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => shaped(Shape::Select),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => shaped(Shape::Epoll),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_vfork => waits_for(Activity::Child),
        _ => NOTHING,
    }
}
