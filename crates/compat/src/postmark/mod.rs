//! PostMark: its command language, its calls as a workload, and its report.

pub mod input;
pub mod output;
pub mod workload;

use iocause_workload::builtin::Builtin;

pub const POSTMARK: Builtin = Builtin {
    name: "postmark",
    summary: "create, read, append to and delete many small files, as PostMark does",
    define: workload::define,
};
