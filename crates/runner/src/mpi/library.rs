//! The site's MPI library, loaded at run time, and the few calls that are made to it.
//!
//! A handle is a pointer in Open MPI, and an `int` in MPICH and the libraries that share its ABI.
//! Both are passed here as one machine word. On x86-64 and arm64 a callee that expects an `int`
//! reads the low half of that word, and one that returns an `int` through a pointer writes it.

use super::launcher;
use iocause_core::text::{from_bytes, printable, show_name};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{OsString, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

const LIBRARY_VARIABLE: &str = "IOCAUSE_MPI_LIBRARY";
const OPEN_MPI_NAMES: [&str; 1] = ["libmpi.so.40"];
const MPICH_NAMES: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];
/// A part of the version string of each library that has MPICH's ABI.
const MPICH_FAMILY: [&str; 3] = ["MPICH", "MVAPICH", "Intel(R) MPI"];
/// MPICH's `MPI_MAX_LIBRARY_VERSION_STRING`, which is larger than Open MPI's.
const VERSION_BYTES: usize = 8192;
/// Only the thread that initialises MPI calls it.
const THREAD_FUNNELED: c_int = 1;

#[derive(Debug, thiserror::Error)]
pub enum MpiError {
    #[error(
        "--mpi needs an MPI library, and none could be loaded ({0}). Install Open MPI or MPICH \
         (`apt install openmpi-bin`, `dnf install openmpi`), load your site's module (`module load \
         mpi`), or set {LIBRARY_VARIABLE} to the library's path"
    )]
    NoLibrary(String),
    #[error(
        "{name} cannot be used: {problem}; set {LIBRARY_VARIABLE} to the path of an MPI 3 library from Open MPI or MPICH's family"
    )]
    Unusable { name: String, problem: String },
    #[error(
        "{started} processes were started, but {name} joined {joined} of them. Use the launcher \
         that belongs to that library, give srun --mpi=pmix or --mpi=pmi2, or set \
         {LIBRARY_VARIABLE} to the launcher's own library"
    )]
    WrongLauncher { name: String, started: u32, joined: u32 },
    #[error("MPI did not start: {0}")]
    NotStarted(String),
}

type Handle = usize;
type Buffer = *mut c_void;

macro_rules! functions {
    ($($field:ident = $name:literal ($($argument:ty),*);)*) => {
        struct Functions { $($field: unsafe extern "C" fn($($argument),*) -> c_int,)* }

        impl Functions {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of the MPI standard, and the library is never unloaded.
                unsafe { Ok(Self { $($field: *library.get($name)?,)* }) }
            }
        }
    };
}

functions! {
    version = b"MPI_Get_library_version" (*mut u8, *mut c_int);
    init = b"MPI_Init_thread" (Buffer, Buffer, c_int, *mut c_int);
    finalize = b"MPI_Finalize" ();
    abort = b"MPI_Abort" (Handle, c_int);
    rank = b"MPI_Comm_rank" (Handle, *mut c_int);
    size = b"MPI_Comm_size" (Handle, *mut c_int);
    duplicate = b"MPI_Comm_dup" (Handle, *mut Handle);
    reduce = b"MPI_Iallreduce" (Buffer, Buffer, c_int, Handle, Handle, Handle, *mut Handle);
    broadcast = b"MPI_Ibcast" (Buffer, c_int, Handle, c_int, Handle, *mut Handle);
    gather = b"MPI_Igatherv" (Buffer, c_int, Handle, Buffer, *const c_int, *const c_int, Handle, c_int, Handle, *mut Handle);
    send = b"MPI_Isend" (Buffer, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    receive = b"MPI_Irecv" (Buffer, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    test = b"MPI_Test" (*mut Handle, *mut c_int, Buffer);
}

struct Handles {
    world: Handle,
    byte: Handle,
    /// Signed, because MPICH 4.0 compares unsigned numbers as if they were.
    int64: Handle,
    max: Handle,
}

impl Handles {
    const MPICH: Self =
        Self { world: 0x4400_0000, byte: 0x4c00_010d, int64: 0x4c00_083a, max: 0x5800_0001 };

    fn of_open_mpi(library: &Library) -> Option<Self> {
        // SAFETY: only each symbol's address is taken.
        let address =
            |name: &[u8]| Some(unsafe { library.get::<Buffer>(name) }.ok()?.into_raw() as Handle);
        Some(Self {
            world: address(b"ompi_mpi_comm_world")?,
            byte: address(b"ompi_mpi_byte")?,
            int64: address(b"ompi_mpi_int64_t")?,
            max: address(b"ompi_mpi_op_max")?,
        })
    }
}

/// One exchange among the ranks, with the buffers that it uses. No buffer may reach 2 GiB.
pub enum Exchange {
    Largest {
        own: Vec<i64>,
        largest: Vec<i64>,
    },
    Broadcast {
        root: u32,
        bytes: Vec<u8>,
    },
    /// To rank 0. Only there are the last three filled in.
    Gather {
        own: Vec<u8>,
        all: Vec<u8>,
        sizes: Vec<c_int>,
        offsets: Vec<c_int>,
    },
    /// A message with no contents.
    Signal {
        to: u32,
    },
    AwaitSignal {
        from: u32,
    },
}

impl Exchange {
    pub fn largest(own: Vec<i64>) -> Self {
        Self::Largest { largest: own.clone(), own }
    }
}

/// Exchanges on one channel are matched among the ranks by their order, and apart from the other's.
#[derive(Clone, Copy)]
pub enum Channel {
    Work,
    Health,
}

/// An exchange under way. If it is dropped unfinished its buffers leak, since MPI may still use them.
pub struct Pending {
    request: Handle,
    exchange: ManuallyDrop<Exchange>,
}

/// MPI's default is to end the job when a call fails, so no call's status is looked at.
pub struct Mpi {
    functions: Functions,
    handles: Handles,
    health_channel: Handle,
    pub rank: u32,
    pub size: u32,
}

impl Mpi {
    /// May be called once in a process. Only the calling thread may use the result.
    pub fn start() -> Result<Self, MpiError> {
        let (name, library) = load()?;
        let unusable = |problem: String| MpiError::Unusable { name: name.clone(), problem };
        let functions = Functions::find(&library).map_err(|error| unusable(error.to_string()))?;
        let (mut version, mut len) = (vec![0; VERSION_BYTES], 0);
        // SAFETY: the buffer is as long as any library needs, and this call may precede the start.
        unsafe { (functions.version)(version.as_mut_ptr(), &mut len) };
        let version = from_bytes(&version[..(len as usize).min(VERSION_BYTES)]);
        let is_mpich = MPICH_FAMILY.iter().any(|part| version.contains(part));
        let handles = Handles::of_open_mpi(&library).or(is_mpich.then_some(Handles::MPICH));
        let handles = handles.ok_or_else(|| unusable("its ABI is unknown".to_owned()))?;
        let (mut provided, mut rank, mut size, mut health_channel) = (0, 0, 0, 0);
        // SAFETY: the arguments may be null, and each other pointer is to a variable that is wide enough.
        unsafe {
            (functions.init)(null_mut(), null_mut(), THREAD_FUNNELED, &mut provided);
            (functions.rank)(handles.world, &mut rank);
            (functions.size)(handles.world, &mut size);
            (functions.duplicate)(handles.world, &mut health_channel);
        }
        let mpi = Self { functions, handles, health_channel, rank: rank as u32, size: size as u32 };
        // A library that does not know its launcher makes each process a job of one.
        if let Some(started) = launcher::size().filter(|started| mpi.size == 1 && *started > 1) {
            mpi.finalize();
            return Err(MpiError::WrongLauncher { name, started, joined: 1 });
        }
        Ok(mpi)
    }

    pub fn begin(&self, channel: Channel, mut exchange: Exchange) -> Pending {
        let (Functions { reduce, broadcast, gather, send, receive, .. }, mut request) =
            (&self.functions, 0);
        let Handles { world, byte, int64, max } = self.handles;
        let ranks = if matches!(channel, Channel::Work) { world } else { self.health_channel };
        let count = |len: usize| c_int::try_from(len).expect("an exchange is under 2 GiB");
        // SAFETY: each buffer is on the heap and as long as its count, and `Pending` keeps it there.
        unsafe {
            match &mut exchange {
                Exchange::Largest { own, largest } => {
                    assert_eq!(own.len(), largest.len());
                    reduce(
                        buffer(own),
                        buffer(largest),
                        count(own.len()),
                        int64,
                        max,
                        ranks,
                        &mut request,
                    )
                }
                Exchange::Broadcast { root, bytes } => broadcast(
                    buffer(bytes),
                    count(bytes.len()),
                    byte,
                    *root as c_int,
                    ranks,
                    &mut request,
                ),
                Exchange::Gather { own, all, sizes, offsets } => {
                    let (len, sizes, offsets) =
                        (count(own.len()), sizes.as_ptr(), offsets.as_ptr());
                    gather(
                        buffer(own),
                        len,
                        byte,
                        buffer(all),
                        sizes,
                        offsets,
                        byte,
                        0,
                        ranks,
                        &mut request,
                    )
                }
                Exchange::Signal { to } => {
                    send(null_mut(), 0, byte, *to as c_int, 0, ranks, &mut request)
                }
                Exchange::AwaitSignal { from } => {
                    receive(null_mut(), 0, byte, *from as c_int, 0, ranks, &mut request)
                }
            }
        };
        Pending { request, exchange: ManuallyDrop::new(exchange) }
    }

    /// Lets MPI work for a moment. Takes the exchange out of `pending` if it has finished.
    pub fn finish(&self, pending: &mut Option<Pending>) -> Option<Exchange> {
        /// A library may take one step of an exchange in each call.
        const CALLS: usize = 4;
        let has_finished = |pending: &mut Pending| {
            (0..CALLS).any(|_| {
                let (mut is_done, mut status) = (0, [0u64; 8]);
                // SAFETY: the request is live, and no library's `MPI_Status` is larger than this.
                unsafe {
                    (self.functions.test)(
                        &mut pending.request,
                        &mut is_done,
                        status.as_mut_ptr().cast(),
                    )
                };
                is_done != 0
            })
        };
        pending.take_if(has_finished).map(|done| ManuallyDrop::into_inner(done.exchange))
    }

    pub fn finalize(self) {
        // SAFETY: MPI was started, and nothing can call it after this.
        unsafe { (self.functions.finalize)() };
    }

    /// Ends every rank.
    pub fn abort(&self) -> ! {
        // SAFETY: MPI was started. `_exit` runs nothing that could wait for a hung filesystem.
        unsafe {
            (self.functions.abort)(self.handles.world, 1);
            libc::_exit(1)
        }
    }
}

/// An empty slice of bytes has the address 1, which Open MPI takes for `MPI_IN_PLACE`.
fn buffer<T>(items: &mut [T]) -> Buffer {
    if items.is_empty() { null_mut() } else { items.as_mut_ptr().cast() }
}

/// The first library that loads, of those that suit the launcher and then of the others.
fn load() -> Result<(String, ManuallyDrop<Library>), MpiError> {
    let mut families = [&MPICH_NAMES[..], &OPEN_MPI_NAMES];
    if launcher::suits_open_mpi() {
        families.reverse();
    }
    let usual = || families.concat().into_iter().chain(["libmpi.so"]).map(OsString::from).collect();
    let chosen = std::env::var_os(LIBRARY_VARIABLE).filter(|name| !name.is_empty());
    let names: Vec<OsString> = chosen.map_or_else(usual, |name| vec![name]);
    let mut first_error = None;
    for name in &names {
        // SAFETY: an MPI library is made to be loaded. Its plug-ins need its symbols to be global.
        match unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) } {
            Ok(library) => return Ok((show_name(name), ManuallyDrop::new(library))),
            Err(error) => drop(first_error.get_or_insert(printable(&error.to_string()))),
        }
    }
    Err(MpiError::NoLibrary(first_error.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rank sends nothing in every batch of a gather but its own.
    #[test]
    fn an_empty_buffer_is_not_taken_for_one_in_place() {
        assert!(buffer(&mut Vec::<u8>::new()).is_null() && !buffer(&mut [0u8]).is_null());
    }
}
