//! What a live watch and a trace both give.

use iocause_diagnose::profile::Profile;

/// What is explained.
pub struct Subject {
    pub words: String,
    /// What follows `iocause explain` to explain it again.
    pub arguments: String,
    /// What follows `iocause fix` to repeat it, if it can be repeated.
    pub fix_arguments: Option<String>,
}

/// What a source of events yields.
pub struct Observation {
    pub profile: Profile,
    pub exit_status: Option<u8>,
    pub remarks: Vec<String>,
}
