//! The rule for pods.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Status, Verdict};
use crate::objects::object::{Condition, items, quote, text, time};

/// A new pod is often unschedulable for a moment, such as while its volume binds.
const TIME_TO_SCHEDULE: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn judge(pod: &Value, now: Timestamp) -> Verdict {
    match text(&pod["status"]["phase"]) {
        "Succeeded" => Status::Current.because("finished successfully"),
        "Failed" => Status::Current.because("finished with a failure"),
        "Running" => running(pod),
        "Pending" => pending(pod, now),
        "" => Status::InProgress.because("has no phase yet"),
        phase => Status::Unknown.because(format!("in the phase {}", quote(phase))),
    }
}

fn running(pod: &Value) -> Verdict {
    if Condition::find(pod, "Ready", "True").is_some() {
        return Status::Current.because("running and ready");
    }
    let crashing: Vec<_> = items(&pod["status"]["containerStatuses"])
        .iter()
        .filter(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
        .map(|container| text(&container["name"]))
        .collect();
    if crashing.is_empty() {
        return Status::InProgress.because("running, but not ready");
    }
    Status::Failed.because(format!("in a crash loop: {}", quote(&crashing.join(", "))))
}

fn pending(pod: &Value, now: Timestamp) -> Verdict {
    let unscheduled = Condition::find(pod, "PodScheduled", "False");
    let Some(condition) = unscheduled.filter(|condition| condition.reason == "Unschedulable") else {
        return Status::InProgress.because("pending");
    };
    match time(&pod["metadata"]["creationTimestamp"]) {
        Some(created) if now.duration_since(created) < TIME_TO_SCHEDULE => {
            Status::InProgress.because("not scheduled yet")
        }
        _ => Status::Failed.because(condition.explain("cannot be scheduled")),
    }
}
