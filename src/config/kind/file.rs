//! The keys of a `file` listener.

use super::{exec::command, template};
use crate::{
    config::{Fault, Files, keys},
    listener::file::FileSettings,
};

pub(super) fn check(keys: keys::File, files: &mut Files<'_>) -> Result<FileSettings, Fault> {
    if keys.path.file_name().is_none() || keys.path.to_string_lossy().ends_with('/') {
        return Err(Fault::new("path", "names no file; end it with the file's name"));
    }
    Ok(FileSettings {
        path: files.path("path", &keys.path)?,
        template: template::check(keys.template, keys.template_file, false, files)?,
        on_change: command("onChange", keys.on_change)?,
    })
}
