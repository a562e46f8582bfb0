//! One self-contained page for each kind of result.

use crate::Report;
use iocause_core::environment::Environment;
use maud::{DOCTYPE, html};

pub mod compare {
    pub(crate) use super::page;
}
pub mod explain {
    pub(crate) use super::page;
}
pub mod fix {
    pub(crate) use super::page;
}
pub mod plan {
    pub(crate) use super::page;
}
pub mod run {
    pub(crate) use super::page;
}
pub mod survey {
    pub(crate) use super::page;
}
pub mod trial {
    pub(crate) use super::page as receive_page;
}

pub(crate) fn page(body: &impl Report, environment: &Environment) -> String {
    let text = anstream::adapter::strip_str(&body.text(environment)).to_string();
    html! { (DOCTYPE) meta charset="utf-8"; title { "iocause" } pre { (text) } }.into_string()
}
