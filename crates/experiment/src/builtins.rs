//! Every workload that has a name.

use iocause_compat::{bonnie::BONNIE, postmark::POSTMARK};
use iocause_workload::builtin::{
    Builtin, METADATA, NET_RECEIVE, OVERWRITE, SEEK_UPDATE, WRITE_READ,
};

pub const ALL: &[Builtin] =
    &[SEEK_UPDATE, OVERWRITE, NET_RECEIVE, WRITE_READ, METADATA, BONNIE, POSTMARK];

pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name.trim()))
}
