//! From a value of `-f` to the files that kubectl would read for it.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::InputError;

const EXTENSIONS: [&str; 3] = [".json", ".yaml", ".yml"];

/// `argument` is a file, a directory, `-`, a pattern, or several of those with commas between.
pub(super) fn expand(argument: &Path, recursive: bool) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths(argument)? {
        if path == Path::new("-") || !path.is_dir() {
            files.push(path);
            continue;
        }
        for entry in WalkDir::new(&path)
            .min_depth(1)
            .max_depth(if recursive { usize::MAX } else { 1 })
            .sort_by_file_name()
        {
            let entry =
                entry.map_err(|error| InputError::Unreadable(path.display().to_string(), error.into()))?;
            let is_manifest = EXTENSIONS.iter().any(|end| entry.file_name().to_string_lossy().ends_with(end));
            files.extend((is_manifest && !entry.file_type().is_dir()).then(|| entry.into_path()));
        }
    }
    if files.is_empty() { Err(InputError::NoFiles(argument.display().to_string())) } else { Ok(files) }
}

fn paths(argument: &Path) -> Result<Vec<PathBuf>, InputError> {
    let Some(text) = argument.to_str().filter(|_| !argument.exists()) else {
        return Ok(vec![argument.into()]);
    };
    if text.starts_with("http://") || text.starts_with("https://") {
        return Err(InputError::Url);
    }
    if text.contains(',') {
        let parts: Result<Vec<_>, _> = text.split(',').map(|part| paths(Path::new(part))).collect();
        return Ok(parts?.concat());
    }
    // What matches nothing is kept, so that reading it reports the cause.
    let matches: Vec<PathBuf> = glob::glob(text).into_iter().flatten().flatten().collect();
    Ok(if matches.is_empty() { vec![argument.into()] } else { matches })
}
