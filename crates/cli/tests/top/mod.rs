//! `top` and `monitor`. Each test watches only a lab's device, or reads a store.

mod lab;
mod live;
mod metrics;
mod screen;
mod store;
mod tmux;

use crate::fixtures::fixture;
use std::path::PathBuf;

/// Made by `make-fixture`, which says what happens in it.
fn saved_store() -> PathBuf {
    fixture("store-1")
}
