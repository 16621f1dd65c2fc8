//! The socket's routes, for people.

mod client;
mod columns;
pub(super) mod listeners;
pub(super) mod pods;

pub(super) use client::SocketArgs;
