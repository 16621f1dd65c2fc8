//! `podbell values`: a recipe's directory as values for the Helm chart.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    cli::output::exit::{Exit, print},
    config::{self, Config, Loaded, Sources},
    logging::{self, Format, Level},
    util::yaml::{self, Fault},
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
    let special = ['\u{7F}'..='\u{9F}', '\u{2028}'..='\u{2029}', '\u{FEFF}'..='\u{FFFF}'];
    let is_special = |c: char| special.iter().any(|range| range.contains(&c));
    let escape = |c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(&values.chars().map(escape).collect::<String>())
}

fn join(dirs: &[PathBuf]) -> Result<Value, Exit> {
    let [dir] = dirs else { return Err(Exit::usage("give one directory, which holds a podbell.yaml")) };
    let config = Loaded::new(Some(&dir.join("podbell.yaml"))).map_err(Exit::usage)?.config;
    logging::init(Format::Text, Level::Warn);
    config.log_warnings();
    // The chart's default listener would hide podbell's warning about a file that is cut off.
    let (mut values, mut recipe) = (json!({"config": {"listeners": null}}), json!({"files": {}}));
    for entry in dir.read_dir().map_err(Exit::usage)? {
        let path = entry.map_err(Exit::usage)?.path();
        add(&path, &mut values, &mut recipe).map_err(|fault| Exit::usage(config::Error { path, fault }))?;
    }
    merge(&mut values, recipe);
    Ok(values)
}

fn add(path: &Path, values: &mut Value, recipe: &mut Value) -> Result<(), Fault> {
    let read = || Sources::default().read(path);
    match &*path.file_name().unwrap_or_default().to_string_lossy() {
        name if name.starts_with('.') || !path.is_file() => {}
        "podbell.yaml" => recipe["config"] = Config::to_json(&read()?)?,
        "values.yaml" => yaml::json_documents(&read()?)?.into_iter().for_each(|more| merge(values, more)),
        name => recipe["files"][name] = read()?.into(),
    }
    values.is_object().then_some(()).ok_or_else(|| Fault::new("", "it must be a map of the chart's values"))
}

/// Unlike a merge patch, it keeps a null, with which Helm removes a default.
fn merge(below: &mut Value, above: Value) {
    match above {
        Value::Object(map) if below.is_object() => map.into_iter().for_each(|(k, v)| merge(&mut below[k], v)),
        above => *below = above,
    }
}
