//! Results in the formats of fio, PostMark and bonnie++, for the scripts that already read those.

pub mod bonnie;
pub mod fio;
pub mod postmark;
