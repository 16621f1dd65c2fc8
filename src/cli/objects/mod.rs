//! The commands that follow objects of any kind.

mod ending;
mod goal;
pub(super) mod status;
mod targets;
pub(super) mod wait;
