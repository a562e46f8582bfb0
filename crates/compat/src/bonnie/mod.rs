//! bonnie++: its phases as a workload, and its report.

pub mod output;
mod workload;

use iocause_workload::builtin::Builtin;

pub const BONNIE: Builtin = Builtin {
    name: "bonnie",
    summary: "write, rewrite, read and seek in one large file, then make many small ones",
    define: workload::define,
};
