//! The scheduler against a reference model, under random changes, gaps, failures, edits and crashes.

mod holds;
mod ops;
mod reference;
mod stops;
mod world;

use proptest::prelude::*;

use crate::reconcile::{Hold, Track, View};
use ops::{ops, settings};
use world::World;

proptest! {
    #![proptest_config(crate::util::seeded(1000))]

    #[test]
    fn the_scheduler_keeps_its_promises(mode in 0..8, waits_for_stop: bool, settings in settings(), ops in ops()) {
        // The jitter of backoffs.
        fastrand::seed(1);
        let (ips, color) = (Track::Ips, Track::Label("color".into()));
        // With nothing tracked, the edits also change how pods are held.
        let (hold, track) = match mode {
            0 => (Hold::WhileMatching, vec![ips]),
            1 => (Hold::WhileMatching, vec![ips, color]),
            2 => (Hold::Sticky, vec![ips]),
            3 => (Hold::UntilEnded, vec![ips]),
            _ => (Hold::default(), Vec::new()),
        };
        let mut world = World::new(View { hold, track, waits_for_stop, ..View::default() }, settings);
        ops.into_iter().for_each(|op| world.step(op));
        world.settle();
    }
}
