//! Every workload that has a name.

use iocause_compat::{bonnie::BONNIE, postmark::POSTMARK};
use iocause_workload::builtin::{Builtin, NET_RECEIVE, OVERWRITE, SEEK_UPDATE};

pub const ALL: &[Builtin] = &[SEEK_UPDATE, OVERWRITE, NET_RECEIVE, BONNIE, POSTMARK];

pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name.trim()))
}
