//! `podbell values`: a recipe's directory as values for the Helm chart.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    cli::output::exit::{Exit, print},
    config::{Config, Loaded, Sources},
    util::{text, yaml},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A directory with a podbell.yaml, its hooks and templates, and perhaps a values.yaml
    // Counted here, since clap would exit with no output.
    #[arg(value_name = "DIR", allow_hyphen_values = true)]
    dirs: Vec<PathBuf>,
}

pub(crate) fn values(args: &Args) -> Result<(), Exit> {
    // The Helm that reads the pipe would take no output as no values, and remove the release's listeners.
    let refuse = |_: &Exit| drop(print("podbell values failed: the chart refuses this key\n"));
    let values = format!("{:#}\n", join(&args.dirs).inspect_err(refuse)?);
    // JSON leaves Helm no word to guess at. It reads that as YAML, which takes these only as escapes.
    let is_special =
        |c| matches!(c, '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}');
    let escape = |c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(&values.chars().map(escape).collect::<String>())
}

fn join(dirs: &[PathBuf]) -> Result<Value, Exit> {
    let [dir] = dirs else { return Err(Exit::usage("give one directory, which holds a podbell.yaml")) };
    let config = Loaded::new(Some(&dir.join("podbell.yaml"))).map_err(Exit::usage)?.config;
    config
        .warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {}", text::printable(&warning.cause.to_string())));
    // The chart's default listener would hide podbell's warning about a file that is cut off.
    let (mut values, mut recipe) = (json!({"config": {"listeners": null}}), json!({"files": {}}));
    for entry in dir.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(Exit::usage)? {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let refuse = |fault| Exit::usage(format!("{}: {fault}", path.display()));
        match name.as_str() {
            _ if name.starts_with('.') || !path.is_file() => {}
            "podbell.yaml" => {
                recipe["config"] = read(&path).and_then(|text| Config::to_json(&text)).map_err(refuse)?
            }
            "values.yaml" => {
                for document in read(&path).and_then(|text| yaml::json_documents(&text)).map_err(refuse)? {
                    let not_a_map = || refuse(yaml::Fault::new("", "it must be a map of the chart's values"));
                    merge(&mut values, Some(document).filter(Value::is_object).ok_or_else(not_a_map)?);
                }
            }
            _ => recipe["files"][&name] = read(&path).map_err(refuse)?.into(),
        }
    }
    merge(&mut values, recipe);
    Ok(values)
}

/// With LF, since a hook with CRLF cannot start.
fn read(path: &Path) -> Result<String, yaml::Fault> {
    Ok(Sources::default().read(path)?.replace("\r\n", "\n"))
}

/// Unlike a merge patch, it keeps a null, with which Helm removes a default.
fn merge(below: &mut Value, above: Value) {
    match above {
        Value::Object(above) if below.is_object() => {
            above.into_iter().for_each(|(k, v)| merge(&mut below[k], v))
        }
        above => *below = above,
    }
}
