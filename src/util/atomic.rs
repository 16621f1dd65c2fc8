//! Replacing a file in one step: a reader, or a start after a crash, finds the old content or the new.
//!
//! All of it blocks on the disk.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::NamedTempFile;

const SUFFIX: &str = ".podbell-tmp";

/// Replaces `path` with what `fill` writes, for podbell's user alone, so that it survives a power loss.
/// Returns the new file, at its end. After a failure nothing is left beside `path`.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<File> {
    let mut draft = draft(path, Permissions::from_mode(0o600))?;
    fill(&mut draft)?;
    let file = sync(draft)?.persist(path)?;
    File::open(directory(path))?.sync_all()?;
    Ok(file)
}

/// The next content of a file. Dropping it removes it.
pub(crate) type Draft = BufWriter<NamedTempFile>;

pub(crate) fn draft(path: &Path, permissions: Permissions) -> io::Result<Draft> {
    let file = tempfile::Builder::new().prefix(&prefix(path)).suffix(SUFFIX).tempfile_in(directory(path))?;
    // A mode that is given at creation would lose the bits of the umask.
    file.as_file().set_permissions(permissions)?;
    Ok(BufWriter::new(file))
}

/// The draft on the disk, ready for `persist` to rename it.
pub(crate) fn sync(draft: Draft) -> io::Result<NamedTempFile> {
    let file = draft.into_inner().map_err(io::IntoInnerError::into_error)?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Removes the drafts of `path` that a crash left. They do no harm, so failing is fine.
pub(crate) fn remove_drafts(path: &Path) {
    let prefix = prefix(path);
    for entry in fs::read_dir(directory(path)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random = name.to_str().and_then(|name| name.strip_prefix(&prefix)?.strip_suffix(SUFFIX));
        // With a dot, it is a draft of a file with a longer name.
        if random.is_some_and(|random| !random.contains('.')) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn directory(path: &Path) -> &Path {
    path.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."))
}

fn prefix(path: &Path) -> String {
    format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_whole_and_private_or_leaves_no_trace() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state");
        fs::write(&path, "old").unwrap();
        let fail = |output: &mut dyn Write| output.write_all(b"half").and(Err(io::Error::other("full")));
        assert!(write(&path, fail).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);

        write(&path, |output| output.write_all(b"new")).unwrap().write_all(b"er").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "newer");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn only_a_files_own_drafts_are_removed() {
        let dir = tempfile::tempdir().unwrap();
        let drafts = ["a", "a.b"].map(|name| draft(&dir.path().join(name), Permissions::from_mode(0o600)));
        remove_drafts(&dir.path().join("a"));
        assert_eq!(drafts.map(|draft| draft.unwrap().get_ref().path().exists()), [false, true]);
    }
}
