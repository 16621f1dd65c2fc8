//! Checking one entry of `listeners`.

use std::{num::NonZeroU32, time::Duration};

use governor::Quota;

use super::{
    Fault, Files, at_least, keys, kind,
    scalar::{Span, Text},
    warnings,
};
use crate::{
    listener::{Kind, exec::ExecSettings},
    notifier::{ConfiguredListener, ListenerSettings, MOST_LISTENERS},
    reconcile::{Hold, PerEvent, Policy, View},
    util::{text, yaml::Document},
};

const INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(30);
/// With `LARGEST_BURST`, keeps the limiter's nanoseconds within 64 bits.
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const LARGEST_BURST: u32 = 10_000;

/// Beyond this, hooks alone would take more memory and processes than a node agent should.
const MOST_CALLS: u32 = 64;

pub(super) fn default_log() -> ConfiguredListener {
    let policy = Policy { quota: Quota::with_period(INTERVAL), ..Policy::default() };
    let settings = ListenerSettings {
        name: "log".into(),
        policy,
        timeout: TIMEOUT,
        blocks_startup: true,
        must_wait: false,
    };
    ConfiguredListener { settings, kind: Kind::Log }
}

/// The settings of a listener that is not in the file: its keys as YAML, less name and kind.
pub(crate) fn own_listener(name: &str, yaml: &str, per_event: bool) -> Result<ListenerSettings, String> {
    let document = Document::parse(yaml)?;
    let mut keys: keys::Listener = document.read()?;
    let named = keys.name.replace(Text(name.to_owned())).map(|_| "name");
    let checked = match named.or(kind::given(&keys).first().copied()) {
        Some(key) => Err(Fault::new(key, "does not apply to a listener of your own; remove it")),
        None => settings(&mut keys).and_then(|mut settings| {
            let remedy = "return true from the listener's `per_event`";
            settings.policy.per_event = PerEventKeys::of(&keys).check(per_event, remedy)?;
            settings.policy.wants_pods = true;
            Ok(settings)
        }),
    };
    warnings::log(&warnings::find(&document));
    checked.map_err(|fault| fault.place(&document))
}

pub(super) fn check_all(
    entries: Vec<keys::Listener>,
    files: &mut Files<'_>,
) -> Result<Vec<ConfiguredListener>, Fault> {
    if entries.len() > MOST_LISTENERS {
        return Err(Fault::new(
            "listeners",
            format!("{} are over the limit of {MOST_LISTENERS}; merge or remove some", entries.len()),
        ));
    }
    let mut listeners: Vec<ConfiguredListener> = Vec::new();
    for (index, entry) in entries.into_iter().enumerate() {
        let listener = check(entry, files).and_then(|new| no_clash(&new, &listeners).map(|()| new));
        listeners.push(listener.map_err(|fault| fault.below(&format!("listeners.{index}")))?);
    }
    Ok(listeners)
}

fn no_clash(new: &ConfiguredListener, earlier: &[ConfiguredListener]) -> Result<(), Fault> {
    for (index, other) in earlier.iter().enumerate() {
        if other.settings.name == new.settings.name {
            return Err(Fault::new(
                "name",
                format!(
                    "the name `{}` is repeated from listeners[{index}]; give each its own",
                    new.settings.name
                ),
            ));
        }
        if let (Kind::File(a), Kind::File(b)) = (&other.kind, &new.kind)
            && a.path == b.path
        {
            return Err(Fault::new(
                "file.path",
                format!("listeners[{index}] writes this file too; give each its own"),
            ));
        }
    }
    Ok(())
}

fn check(mut keys: keys::Listener, files: &mut Files<'_>) -> Result<ConfiguredListener, Fault> {
    let follows = keys.file.is_some() && keys.track.is_none();
    let (mut settings, per_event) = (settings(&mut keys)?, PerEventKeys::of(&keys));
    let (sticky, wait_for_stop) = (keys.sticky, keys.wait_for_stop);
    let kind = kind::check(&settings.name, keys, files)?;
    let remedy = "use an exec or a webhook with onCreated or onDeleted";
    settings.policy.per_event = per_event.check(kind.per_event(), remedy)?;
    (settings.policy.view.follows, settings.policy.wants_pods) = (follows, kind.wants_pods());
    if let Kind::Exec(ExecSettings::PerEvent { on_created, on_deleted: Some(_) }) = &kind {
        let view = &mut settings.policy.view;
        if sticky.is_none() {
            view.hold = default_hold(view)?;
        }
        (view.waits_for_stop, view.ignores_creates) =
            (wait_for_stop.unwrap_or(view.holds()), on_created.is_none());
    }
    Ok(ConfiguredListener { settings, kind })
}

/// A hook's `onDeleted` often destroys something, so it means that the pod has ended, unless the keys say otherwise.
fn default_hold(View { matching, track, .. }: &View) -> Result<Hold, Fault> {
    if !track.is_empty() || matching.ready.is_some() || matching.terminating.is_some() {
        return Ok(Hold::WhileMatching);
    }
    if matching.has_ip == Some(true) {
        return Err(Fault::new(
            "match.hasIP",
            "is ambiguous beside onDeleted, since a running pod can get a new IP; add `track: [ips]` for a hook \
             that is keyed by IP, so that it runs for the old one, or `sticky: true` for a clean-up, so that it \
             runs only when the pod is deleted",
        ));
    }
    Ok(Hold::UntilEnded)
}

fn settings(keys: &mut keys::Listener) -> Result<ListenerSettings, Fault> {
    let Text(name) = keys.name.take().ok_or_else(|| Fault::new("", "the key `name` is missing; add it"))?;
    if !text::is_dns_label(&name) {
        return Err(Fault::new(
            "name",
            format!("{name:?} is not a DNS label; use up to 63 lower-case letters, digits and inner '-'"),
        ));
    }
    let (track, sticky) = (keys.track.take().unwrap_or_default(), keys.sticky == Some(true));
    if sticky && !track.is_empty() {
        return Err(Fault::new("track", "a sticky listener tracks nothing; remove track or sticky"));
    }
    let matching = keys.r#match.take().unwrap_or_default();
    let limit = keys.rate_limit.take().unwrap_or_default();
    let burst = NonZeroU32::new(limit.burst.unwrap_or(1))
        .filter(|burst| burst.get() <= LARGEST_BURST)
        .ok_or_else(|| {
            Fault::new(
                "rateLimit.burst",
                format!("must be from 1 to {LARGEST_BURST}; for no limit, set interval: 0s"),
            )
        })?;
    let interval = limit.interval.map_or(INTERVAL, |span| span.0);
    if interval > LONGEST_INTERVAL {
        return Err(Fault::new("rateLimit.interval", "must be at most 24h"));
    }
    let policy = Policy {
        view: View {
            matching,
            track,
            hold: if sticky { Hold::Sticky } else { Hold::WhileMatching },
            waits_for_stop: keys.wait_for_stop == Some(true),
            ..View::default()
        },
        quota: Quota::with_period(interval).map(|quota| quota.allow_burst(burst)),
        resync_every: at_least("resyncEvery", keys.resync_every, Duration::from_millis(100))?,
        ..Policy::default()
    };
    Ok(ListenerSettings {
        name,
        policy,
        timeout: at_least("timeout", keys.timeout, Duration::from_millis(1))?.unwrap_or(TIMEOUT),
        blocks_startup: keys.blocks_startup != Some(false),
        must_wait: keys.wait_for_stop == Some(true),
    })
}

/// The keys that need a per-event listener. They are checked after its kind.
struct PerEventKeys {
    concurrency: Option<u32>,
    give_up_after: Option<Span>,
    once: Option<bool>,
}

impl PerEventKeys {
    fn of(keys: &keys::Listener) -> Self {
        Self { concurrency: keys.concurrency, give_up_after: keys.give_up_after, once: keys.once }
    }

    fn check(self, per_event: bool, remedy: &str) -> Result<Option<PerEvent>, Fault> {
        let Self { concurrency, give_up_after, once } = self;
        if !per_event {
            let given = [
                ("concurrency", concurrency.is_some()),
                ("giveUpAfter", give_up_after.is_some()),
                ("once", once.is_some()),
            ];
            return given.into_iter().find(|(_, given)| *given).map_or(Ok(None), |(key, _)| {
                Err(Fault::new(key, format!("needs a per-event listener; {remedy}, or remove the key")))
            });
        }
        let concurrency = concurrency.unwrap_or(1);
        if !(1..=MOST_CALLS).contains(&concurrency) {
            return Err(Fault::new(
                "concurrency",
                format!("must be from 1 to {MOST_CALLS}; remove the key for one call at a time"),
            ));
        }
        Ok(Some(PerEvent {
            concurrency: concurrency as usize,
            give_up_after: at_least("giveUpAfter", give_up_after, Duration::from_millis(1))?,
            once: once == Some(true),
        }))
    }
}
