//! `null`: every op succeeds at once, which leaves only iocause's own cost.

use super::{Buffers, Engine, Location, Queued, Request};
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Worker;
use rustix::io::Result;

pub struct Null;

pub fn start(_: &Worker, _: &Buffers) -> Result<Null> {
    Ok(Null)
}

impl Engine for Null {
    type File = ();

    fn open(&mut self, _: FileId, _: Location, _: OpenFlags) -> Result<()> {
        Ok(())
    }

    fn control(&mut self, (): &mut (), _: Op) -> Result<()> {
        Ok(())
    }

    fn act_on_name(&mut self, _: Op, _: Location, _: Option<Location>) -> Result<()> {
        Ok(())
    }

    #[inline]
    unsafe fn queue(&mut self, (): &mut (), request: Request) -> Queued {
        Queued::Done(Ok(request.len))
    }
}
