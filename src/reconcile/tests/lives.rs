//! Seven pods' lives, recorded from a watch on a real node.

use super::*;
use crate::informer::stream::{self, WatchLine};

const LIVES: [&str; 7] =
    ["normal", "job", "short-lived", "crashloop", "init-sidecar", "hostnetwork", "static"];

/// The events of one life, each as the number of the watch's line, `+` or `-`, and the reason.
fn play(life: &str, view: &View) -> String {
    let path = format!("{}/tests/fixtures/pod-lives/{life}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let mut bench = Bench::new(view.clone());
    let mut events = Vec::new();
    for (line, number) in std::fs::read_to_string(path).unwrap().lines().zip(1..) {
        match stream::line(line.as_bytes()).unwrap() {
            WatchLine::Updated(item) => bench.update(item.observed),
            WatchLine::Deleted(item) => bench.delete(item.observed),
            _ => panic!("a life holds only pods"),
        };
        for event in bench.flush() {
            let words: Vec<&str> = event.split(' ').collect();
            events.push(format!("{number}{}{}", if words[0] == "created" { '+' } else { '-' }, words[1]));
        }
    }
    events.join(" ")
}

#[track_caller]
fn expect(view: View, expected: [&str; 7]) {
    assert_eq!(LIVES.map(|life| play(life, &view)), expected);
}

#[test]
fn a_plain_view_sees_one_create_and_one_delete() {
    let expected = [8, 8, 6, 18, 11, 8, 5].map(|last| format!("1+added {last}-removed"));
    expect(View::default(), expected.each_ref().map(String::as_str));
}

#[test]
fn has_ip_starts_with_the_address() {
    let expected = [(3, 8), (3, 8), (3, 6), (3, 18), (3, 11), (2, 8), (3, 5)]
        .map(|(first, last)| format!("{first}+added {last}-removed"));
    expect(has_ip(), expected.each_ref().map(String::as_str));
}

#[test]
fn unfinished_ends_with_the_phase() {
    let view = matching(Match { finished: Some(false), ..Match::default() });
    expect(
        view,
        [
            "1+added 6-unmatched",
            "1+added 5-unmatched",
            "1+added 4-unmatched",
            "1+added 16-unmatched",
            "1+added 9-unmatched",
            "1+added 6-unmatched",
            "1+added 5-removed",
        ],
    );
}

#[test]
fn a_tracked_phase_is_deleted_and_created_again() {
    expect(
        View { track: vec![Track::Phase], ..View::default() },
        [
            "1+added 3-changed 3+changed 6-changed 6+changed 8-removed",
            "1+added 3-changed 3+changed 5-changed 5+changed 8-removed",
            "1+added 4-changed 4+changed 6-removed",
            "1+added 3-changed 3+changed 16-changed 16+changed 18-removed",
            "1+added 6-changed 6+changed 9-changed 9+changed 11-removed",
            "1+added 3-changed 3+changed 6-changed 6+changed 8-removed",
            "1+added 3-changed 3+changed 5-removed",
        ],
    );
}

#[test]
fn tracked_container_ids_show_each_restart() {
    assert_eq!(
        play("crashloop", &View { track: vec![Track::ContainerIds], ..View::default() }),
        "1+added 3-changed 3+changed 5-changed 5+changed 8-changed 8+changed 11-changed 11+changed 18-removed"
    );
}

#[test]
fn sticky_holds_a_pod_from_its_first_match_until_it_is_gone() {
    let ready = matching(Match { ready: Some(true), ..Match::default() });
    assert_eq!(play("crashloop", &ready).matches("added").count(), 4);
    expect(
        View { hold: Hold::Sticky, ..ready },
        [
            "3+added 8-removed",
            "3+added 8-removed",
            "",
            "3+added 18-removed",
            "6+added 11-removed",
            "3+added 8-removed",
            "3+added 5-removed",
        ],
    );
    let crashing =
        View { hold: Hold::Sticky, ..matching(Match { min_restarts: Some(3), ..Match::default() }) };
    expect(crashing, ["", "", "", "11+added 18-removed", "", "", ""]);
}
