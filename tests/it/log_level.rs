//! A `log` listener's events are deliveries, not diagnostics.

use crate::support::{
    agent::LOG,
    node::Node,
    process::{BINARY, isolated},
};

#[test]
fn no_level_hides_the_events_of_a_log_listener() {
    for (key, flag) in [("warn", ""), ("error", ""), ("info", "--log-level error")] {
        let node = Node::new();
        node.create("a");
        let mut command = isolated("sh");
        command.args(["-c", &format!(r#"exec "$0" "$@" {flag}"#), BINARY]);
        let agent = node.spawn_as(command, &format!("log: {{level: {key}}}\n{LOG}"));
        assert_eq!(agent.wait_events(1), ["created resync a"]);
        assert_eq!(agent.process.stderr().matches(r#""level":"INFO""#).count(), 1);
    }
}
