//! The files that a configuration was read from, remembered so that a change shows.

use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};

use crate::util::{file, text, yaml::Fault};

const LARGEST: u64 = 1024 * 1024;

/// Each file that was tried, with its digest; `None` where it could not be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sources(Vec<(PathBuf, Option<String>)>);

impl Sources {
    /// Reads a text file of at most 1 MiB. Like YAML, it turns CRLF into LF.
    pub(crate) fn read(&mut self, path: &Path) -> Result<String, Fault> {
        let bytes = bytes(path);
        self.0.push((path.to_owned(), bytes.as_deref().ok().map(hash)));
        Ok(text::decode(&bytes?).map_err(|cause| Fault::new("", cause))?.replace("\r\n", "\n"))
    }

    /// The same files as they are now. Content is compared, so a swapped symlink is no special case.
    pub(crate) fn now(&self) -> Self {
        let again = |(path, before): &(PathBuf, Option<String>)| {
            // A pipe can be read only once.
            let is_stream = path.metadata().is_ok_and(|found| !found.is_file());
            (path.clone(), if is_stream { before.clone() } else { bytes(path).as_deref().ok().map(hash) })
        };
        Self(self.0.iter().map(again).collect())
    }

    /// The start of the main file's SHA-256, as `sha256sum` prints it.
    pub(crate) fn hash(&self) -> &str {
        self.0.first().and_then(|(_, hash)| hash.as_deref()).map_or("none", |hash| &hash[..12])
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>, Fault> {
    file::read(path, LARGEST)
        .map_err(|error| {
            Fault::new("", format!("cannot read it: {error}; check the path and its permissions"))
        })?
        .ok_or_else(|| Fault::new("", "it is over the limit of 1 MiB; make it smaller"))
}

fn hash(bytes: &[u8]) -> String {
    text::hex(digest(&SHA256, bytes).as_ref())
}
