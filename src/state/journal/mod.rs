//! One listener's state file, in format 1. A save appends, so its cost does not grow with the view.
//!
//! The first line is `{"format":1,"length":N}`, padded to a fixed width. Every other line is
//! `[CRC-32 of ENTRY,ENTRY]`, where an entry is `{"row":ID,"pod":RECORD}`, or `{"row":ID}` to forget
//! that row. The first `length` bytes were synced; a torn line past them is only a crash's trace.
//! So `length` is raised only after the sync: a power loss may keep a later write and lose an earlier.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tracing::error;

use super::StateError;
use crate::{
    model::{Pod, SavedPod},
    reconcile::{Mark, RowId, SavedRow, Unsaved},
};

const FORMAT: u64 = 1;
/// Spares a small file from being rewritten every few events.
const SPARE_LINES: usize = 128;
/// Above any record, even one that was saved before records had limits. A longer line is garbage.
const MAX_LINE_BYTES: u64 = 8 * 1024 * 1024;

pub(crate) type Rows = Vec<SavedRow>;

#[derive(Clone)]
pub(super) struct Journal {
    path: PathBuf,
    /// `None` while there is no intact file to append to.
    tail: Option<Tail>,
}

#[derive(Clone, Copy)]
struct Tail {
    length: u64,
    lines: usize,
    /// How many rows were live when that was last known.
    rows: usize,
}

#[derive(Deserialize)]
struct Header {
    format: u64,
    length: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    row: RowId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<SavedPod>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mark: Option<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_match: Option<SavedPod>,
}

impl Journal {
    /// Each record is shared as it is read. The allocator keeps what a thread has freed, so whole copies of
    /// the view would add up, one for each thread that has read a file.
    pub(super) fn open(
        path: PathBuf,
        share: impl Fn(Arc<Pod>) -> Arc<Pod>,
    ) -> Result<(Self, Rows), StateError> {
        let mut reader = match File::open(&path) {
            Ok(file) => BufReader::new(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok((Self { path, tail: None }, Rows::new()));
            }
            Err(error) => return Err(StateError::Unreadable(path, error)),
        };
        let mut next_line = || {
            let mut line = Vec::new();
            reader
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .map(|_| line)
                .map_err(|error| StateError::Unreadable(path.clone(), error))
        };
        let first = next_line()?;
        let synced = match serde_json::from_slice(&first) {
            Ok(Header { format, .. }) if format > FORMAT => return Err(StateError::Newer(path, format)),
            Ok(Header { format: FORMAT, length }) => {
                length.filter(|length| header(*length).as_bytes() == first)
            }
            _ => None,
        };

        let mut damage = synced.is_none().then(|| "its first line is no header".to_owned());
        let (mut rows, mut length, mut lines, mut torn) = (BTreeMap::new(), first.len() as u64, 0, false);
        let mut holds_copy = false;
        loop {
            let line = next_line()?;
            match entry(&line) {
                _ if line.is_empty() => break,
                Some(Entry { row, pod: Some(pod), mark, first_match }) => {
                    holds_copy |= pod.holds_copy();
                    let (pod, first_match) = (share(pod.into_pod()), first_match.map(SavedPod::into_pod));
                    let first_match = first_match.map(|first| if first == pod { pod.clone() } else { first });
                    rows.insert(row, SavedRow { id: row, pod, mark, first_match });
                }
                Some(Entry { row, pod: None, .. }) => drop(rows.remove(&row)),
                None if Some(length) < synced => {
                    damage.get_or_insert(format!("line {} is garbled", lines + 2));
                }
                None => torn = true,
            }
            torn |= !line.ends_with(b"\n");
            length += line.len() as u64;
            lines += 1;
        }
        if Some(length) < synced {
            damage = Some("it is cut short".into());
        }

        let rows: Rows = rows.into_values().collect();
        let tail = (damage.is_none() && !torn).then_some(Tail { length, lines, rows: rows.len() });
        let mut journal = Self { path, tail };
        if let Some(cause) = damage {
            journal.set_aside(&cause, &rows);
        } else if holds_copy {
            // It may quote a secret. If this fails, the first save tries again and reports it.
            let _ = journal.rewrite(&rows);
        }
        Ok((journal, rows))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the next save must be a `rewrite`: the file is missing, torn, or mostly outdated.
    pub(super) fn wants_rewrite(&self) -> bool {
        self.tail.is_none_or(|tail| tail.lines > 2 * tail.rows + SPARE_LINES)
    }

    /// Adds `rows` and takes `forget` away.
    pub(super) fn append(&mut self, Unsaved { rows, forget, sync }: &Unsaved) -> io::Result<()> {
        let tail = self.tail.take().ok_or(io::ErrorKind::NotFound)?;
        let mut file = OpenOptions::new().write(true).open(&self.path)?;
        if file.seek(SeekFrom::End(0))? != tail.length {
            return Err(io::Error::other("something else has changed the file"));
        }
        let length = write_entries(&file, rows, forget)?;
        if *sync {
            file.sync_data()?;
            // This needs no sync of its own: the old length is still true.
            write_length(&file, length)?;
        }
        self.tail = Some(Tail { length, lines: tail.lines + rows.len() + forget.len(), ..tail });
        Ok(())
    }

    /// Replaces the file, atomically, with one that holds just `rows`.
    pub(super) fn rewrite(&mut self, rows: &Rows) -> io::Result<()> {
        self.tail = None;
        let temporary = self.path.with_extension("tmp");
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
            file.write_all(header(0).as_bytes())?;
            let length = write_entries(&file, rows, &[])?;
            write_length(&file, length)?;
            file.sync_data()?;
            fs::rename(&temporary, &self.path)?;
            self.path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?;
            Ok(length)
        };
        // Half a file would only keep a full disk full.
        let length = write().inspect_err(|_: &io::Error| drop(fs::remove_file(&temporary)))?;
        self.tail = Some(Tail { length, lines: rows.len(), rows: rows.len() });
        Ok(())
    }

    /// Keeps the damaged file under another name, and goes on with the rows that could be read.
    fn set_aside(&mut self, cause: &str, rows: &Rows) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let aside = self.path.with_extension(format!("jsonl.damaged-{now}"));
        // A link needs no space, and leaves the file in place until its successor is written.
        let kept = fs::hard_link(&self.path, &aside).or_else(|_| fs::copy(&self.path, &aside).map(drop));
        let set_aside =
            kept.map_or_else(|error| format!("nowhere: {error}"), |()| aside.display().to_string());
        error!(
            path = self.path.display().to_string(),
            cause,
            set_aside,
            salvaged = rows.len(),
            "a state file is damaged; a pod that was lost from it and is gone gets no delete"
        );
        // If this fails, the first save tries again and reports it.
        let _ = self.rewrite(rows);
    }
}

fn header(length: u64) -> String {
    format!("{{\"format\":{FORMAT},\"length\":{length:<20}}}\n")
}

fn write_length(file: &File, length: u64) -> io::Result<()> {
    file.write_all_at(header(length).as_bytes(), 0)
}

/// Returns the file's new length.
fn write_entries(file: &File, rows: &Rows, forget: &[RowId]) -> io::Result<u64> {
    let puts = rows.iter().map(|row| Entry {
        row: row.id,
        pod: Some((&row.pod).into()),
        mark: row.mark,
        first_match: row.first_match.as_ref().map(SavedPod::from),
    });
    let mut out = BufWriter::with_capacity(32 * 1024, file);
    for entry in puts.chain(forget.iter().map(|&row| Entry { row, pod: None, mark: None, first_match: None }))
    {
        let json = serde_json::to_string(&entry)?;
        writeln!(out, "[{},{json}]", crc32fast::hash(json.as_bytes()))?;
    }
    out.flush()?;
    out.stream_position()
}

fn entry(line: &[u8]) -> Option<Entry> {
    let (checksum, json): (u32, &RawValue) = serde_json::from_slice(line).ok()?;
    if crc32fast::hash(json.get().as_bytes()) != checksum {
        return None;
    }
    serde_json::from_str(json.get()).ok()
}

#[cfg(test)]
mod tests;
