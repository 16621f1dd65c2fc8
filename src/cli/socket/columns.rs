//! READY, STATUS, RESTARTS and AGE as `kubectl get pods` shows them, worked out from a record.

use k8s_openapi::jiff::Timestamp;

use crate::model::{Container, ContainerKind::*, ContainerState::*, Pod};

/// The reason of a container that waits for init containers.
const INITIALIZING: &str = "PodInitializing";

pub(super) struct Columns {
    pub ready: String,
    pub status: String,
    pub restarts: String,
}

impl Columns {
    pub(super) fn of(pod: &Pod) -> Self {
        let lasting: Vec<&Container> = pod.containers.iter().filter(|one| one.kind != Ephemeral).collect();
        let (init, apps) = lasting.split_at(lasting.iter().take_while(|one| one.kind != App).count());
        // A pod that the kubelet has not reported on has no reasons, and so is not initializing.
        let blocker = (0..init.len())
            .find(|&at| !is_passed(init[at], &lasting[at + 1..]))
            .filter(|&at| init[at].state != Waiting || init[at].reason.is_some());
        let reached = &init[..blocker.map_or(init.len(), |at| at + 1)];
        let initialized = blocker.is_none() || apps.iter().any(|app| has_run(app));
        let counted: Vec<&Container> = match initialized {
            true => reached.iter().filter(|one| one.kind == Sidecar).chain(apps).copied().collect(),
            false => reached.to_vec(),
        };

        let ready = counted.iter().filter(|one| one.kind != Init && is_serving(one)).count();
        let status = (initialized.then(|| app_status(pod, apps)).flatten())
            .or_else(|| blocker.map(|at| init_status(init, at)))
            .unwrap_or_else(|| pod.reason.as_ref().unwrap_or(&pod.phase).clone());
        Self {
            ready: format!("{ready}/{}", lasting.iter().filter(|one| one.kind != Init).count()),
            status: match pod.terminating {
                true if pod.reason.as_deref() == Some("NodeLost") => "Unknown".into(),
                true if !pod.finished() => "Terminating".into(),
                _ => status,
            },
            restarts: restarts(&counted),
        }
    }
}

/// Whether an init container lets the `later` ones start. A record does not say when a sidecar has passed its
/// startup probe, but it must have if it is ready, or if a later one has begun.
fn is_passed(init: &Container, later: &[&Container]) -> bool {
    let has_begun =
        |one: &&Container| has_run(one) || one.reason.as_ref().is_some_and(|why| why != INITIALIZING);
    let has_started = init.state == Running && (init.ready || later.iter().any(has_begun));
    init.exit_code == Some(0) || (init.kind == Sidecar && has_started)
}

fn has_run(container: &Container) -> bool {
    container.id.is_some() || container.state == Running || container.last.is_some()
}

fn is_serving(container: &Container) -> bool {
    container.ready && container.state == Running
}

fn reason(container: &Container) -> Option<String> {
    container.reason.clone().or_else(|| container.exit_code.map(|code| format!("ExitCode:{code}")))
}

fn init_status(init: &[&Container], at: usize) -> String {
    let reason = reason(init[at]).filter(|reason| reason != INITIALIZING);
    format!("Init:{}", reason.unwrap_or_else(|| format!("{at}/{}", init.len())))
}

/// The kubelet reports containers by name, and the first with a reason speaks for the pod.
fn app_status(pod: &Pod, apps: &[&Container]) -> Option<String> {
    let (_, status) = apps.iter().filter_map(|app| Some((&app.name, reason(app)?))).min()?;
    Some(match status == "Completed" && apps.iter().any(|app| is_serving(app)) {
        true if pod.ready => "Running".into(),
        true => "NotReady".into(),
        false => status,
    })
}

fn restarts(containers: &[&Container]) -> String {
    let count: u64 = containers.iter().map(|one| u64::from(one.restart_count)).sum();
    match containers.iter().filter_map(|one| one.last.as_ref()?.finished_at.as_deref()).max() {
        Some(latest) if count > 0 => format!("{count} ({} ago)", age(Some(latest))),
        _ => count.to_string(),
    }
}

/// The time since `then`, as kubectl's AGE.
pub(super) fn age(then: Option<&str>) -> String {
    let Some(then) = then.and_then(|then| then.parse::<Timestamp>().ok()) else { return String::new() };
    human_duration((Timestamp::now().as_second() - then.as_second()).max(0))
}

/// In one unit, or in two while the first one's count is small.
fn human_duration(seconds: i64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    let two = |large: i64, unit: char, small: i64, subunit: char| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{subunit}"),
    };
    match seconds {
        ..120 => format!("{seconds}s"),
        _ if minutes < 10 => two(minutes, 'm', seconds % 60, 's'),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 8 => two(hours, 'h', minutes % 60, 'm'),
        _ if days < 2 => format!("{hours}h"),
        _ if days < 8 => two(days, 'd', hours % 24, 'h'),
        _ if days < 2 * 365 => format!("{days}d"),
        _ if days < 8 * 365 => two(days / 365, 'y', days % 365, 'd'),
        _ => format!("{}y", days / 365),
    }
}
