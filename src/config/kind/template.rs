//! The keys `template` and `templateFile`.

use std::path::PathBuf;

use crate::{
    config::{Fault, Files, scalar::Text},
    listener::Template,
};

pub(super) fn check(
    inline: Option<Text>,
    file: Option<PathBuf>,
    per_event: bool,
    files: &mut Files<'_>,
) -> Result<Option<Template>, Fault> {
    match (inline, files.optional("templateFile", file)?) {
        (None, None) => Ok(None),
        (Some(Text(source)), None) => Template::new(source, per_event)
            .map(Some)
            .map_err(|cause| Fault::new("template", cause.to_string())),
        (None, Some(path)) => files
            .sources
            .read(&path)
            .map_err(|fault| fault.to_string())
            // YAML does the same to a template that is written inline.
            .and_then(|source| {
                Template::new(source.replace("\r\n", "\n"), per_event)
                    .map(Some)
                    .map_err(|error| error.to_string())
            })
            .map_err(|cause| Fault::new("templateFile", format!("{}: {cause}", path.display()))),
        (Some(_), Some(_)) => Err(Fault::new("templateFile", "template is set too; keep one of them")),
    }
}
