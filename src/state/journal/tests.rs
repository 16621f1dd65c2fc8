use std::convert::identity;

use proptest::{collection::vec, prelude::*, sample::Index};

use super::*;

fn rows(ids: &[RowId]) -> Rows {
    ids.iter().map(|&id| row(id, Pod { uid: format!("uid-{id}"), ..Pod::default() })).collect()
}

fn row(id: RowId, pod: Pod) -> SavedRow {
    SavedRow { id, pod: Arc::new(pod), mark: None, first_match: None }
}

fn unsaved(add: &[RowId], forget: &[RowId]) -> Unsaved {
    Unsaved { rows: rows(add), forget: forget.to_vec(), sync: !add.is_empty() }
}

/// Opens `bytes` as a state file: its rows, and whether it was set aside.
fn open(bytes: &[u8]) -> (Rows, bool) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a.jsonl");
    fs::write(&path, bytes).unwrap();
    let (_, rows) = Journal::open(path.clone(), identity).unwrap();
    let aside = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()).find(|other| *other != path);
    assert!(aside.as_ref().is_none_or(|aside| fs::read(aside).unwrap() == bytes));
    assert_eq!(Journal::open(path, identity).unwrap().1, rows, "what was salvaged is kept");
    (rows, aside.is_some())
}

fn sample() -> (Vec<u8>, Vec<u8>) {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path().join("a.jsonl"), identity).unwrap();
    journal.rewrite(&rows(&[1, 2])).unwrap();
    let before = fs::read(journal.path()).unwrap();
    journal.append(&unsaved(&[3], &[1])).unwrap();
    (before, fs::read(journal.path()).unwrap())
}

#[test]
fn a_crash_in_mid_append_is_no_damage() {
    let (before, after) = sample();
    assert_eq!(open(&after), (rows(&[2, 3]), false));
    for end in before.len()..after.len() {
        let (found, damaged) = open(&[&before[..], &after[before.len()..end]].concat());
        assert!(!damaged, "cut at {end}");
        assert!([rows(&[1, 2]), rows(&[1, 2, 3]), rows(&[2, 3])].contains(&found), "cut at {end}");
    }
}

#[test]
fn any_cut_or_flipped_byte_is_noticed_and_invents_no_pod() {
    let (whole, _) = sample();
    for at in (0..whole.len()).step_by(7) {
        let mut garbled = whole.clone();
        garbled[at] ^= 0x40;
        for (found, damaged) in [open(&whole[..at]), open(&garbled)] {
            assert!(damaged && found.iter().all(|row| rows(&[1, 2]).contains(row)), "byte {at}");
        }
    }
    assert_eq!(open(&whole[..whole.len() - 9]), (rows(&[1]), true));
}

#[test]
fn rows_hold_the_shared_records() {
    let dir = tempfile::tempdir().unwrap();
    let (path, held) = (dir.path().join("a.jsonl"), rows(&[2]).remove(0).pod);
    fs::write(&path, sample().1).unwrap();
    let (_, found) = Journal::open(path, |pod| if pod == held { held.clone() } else { pod }).unwrap();
    assert_eq!(found, rows(&[2, 3]));
    assert!(Arc::ptr_eq(&found[0].pod, &held));
}

#[test]
fn churn_keeps_the_file_small() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path().join("a.jsonl"), identity).unwrap();
    for id in 1..300 {
        let saved = if journal.wants_rewrite() {
            journal.rewrite(&rows(&[id]))
        } else {
            journal.append(&unsaved(&[id], &[id - 1]))
        };
        saved.unwrap();
    }
    assert!(fs::read_to_string(journal.path()).unwrap().lines().count() < 2 * SPARE_LINES);
    assert_eq!(Journal::open(journal.path, identity).unwrap().1, rows(&[299]));
}

#[test]
fn an_oversized_record_is_bounded_as_it_is_read() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path().join("a.jsonl"), identity).unwrap();
    let annotations = (0..20_000).map(|n| (n.to_string(), String::new())).collect();
    journal.rewrite(&vec![row(1, Pod { annotations, ..Pod::default() })]).unwrap();
    let (found, damaged) = open(&fs::read(journal.path()).unwrap());
    assert_eq!((found[0].pod.annotations.len(), found[0].pod.truncated, damaged), (512, true, false));
}

/// The rows to add, and those to forget.
fn any_saves() -> impl Strategy<Value = Vec<(Vec<RowId>, Vec<RowId>)>> {
    let ids = || vec(0..6 as RowId, 0..3);
    vec((ids(), ids()), 1..5)
}

/// The file and the live rows before the first save and after each.
fn history(saves: &[(Vec<RowId>, Vec<RowId>)]) -> Vec<(Vec<u8>, Rows)> {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path().join("a.jsonl"), identity).unwrap();
    journal.rewrite(&Rows::new()).unwrap();
    let (mut live, mut history) = (BTreeMap::new(), vec![(fs::read(journal.path()).unwrap(), Rows::new())]);
    for (add, forget) in saves {
        journal.append(&unsaved(add, forget)).unwrap();
        live.extend(rows(add).into_iter().map(|row| (row.id, row)));
        live.retain(|id, _| !forget.contains(id));
        history.push((fs::read(journal.path()).unwrap(), live.clone().into_values().collect()));
    }
    history
}

proptest! {
    #![proptest_config(crate::util::seeded(40))]

    /// Until its sync returns, any part of an append may be missing or read as zeros.
    #[test]
    fn power_loss_in_an_append_is_no_damage_and_loses_no_earlier_row(saves in any_saves(), hole: [Index; 2], end: Index) {
        let history = history(&saves);
        let [.., (before, old_rows), (after, new_rows)] = history.as_slice() else { unreachable!() };
        prop_assert_eq!(open(after), (new_rows.clone(), false));

        let mut appended = after[before.len()..].to_vec();
        let [a, b] = hole.map(|at| at.index(appended.len() + 1));
        appended[a.min(b)..a.max(b)].fill(0);
        appended.truncate(end.index(appended.len() + 1));
        let (found, damaged) = open(&[&before[..], &appended].concat());
        prop_assert!(!damaged);
        let (_, forgotten) = &saves[saves.len() - 1];
        prop_assert!(old_rows.iter().all(|row| found.contains(row) || forgotten.contains(&row.id)));
    }

    #[test]
    fn a_changed_byte_invents_no_pod_and_loses_none_silently(saves in any_saves(), at: Index, byte: u8) {
        let (mut file, live) = history(&saves).pop().unwrap();
        *at.get_mut(&mut file) = byte;
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("a.jsonl"), &file).unwrap();
        // The byte may have made it a file of a newer format.
        if !matches!(Journal::open(dir.path().join("a.jsonl"), identity), Err(StateError::Newer(..))) {
            let (found, damaged) = open(&file);
            prop_assert!(found.iter().all(|row| rows(&[row.id]).contains(row)));
            prop_assert!(damaged || live.iter().all(|row| found.contains(row)));
        }
    }
}

#[test]
fn a_copy_of_a_pod_leaves_the_file_when_it_is_opened() {
    let dir = tempfile::tempdir().unwrap();
    let (mut journal, _) = Journal::open(dir.path().join("a.jsonl"), identity).unwrap();
    let annotations = [("kapp.k14s.io/original".into(), "secret".into())].into();
    journal.rewrite(&vec![row(1, Pod { annotations, ..Pod::default() })]).unwrap();
    let (_, found) = Journal::open(journal.path.clone(), identity).unwrap();
    assert!(
        found[0].pod.annotations.is_empty()
            && !fs::read_to_string(journal.path()).unwrap().contains("secret")
    );
}
