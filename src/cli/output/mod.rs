//! What every command prints, and how it ends.

pub(super) mod exit;
pub(super) mod table;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
}
