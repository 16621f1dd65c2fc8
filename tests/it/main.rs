//! The built binary against a real kube-apiserver and etcd.

mod support;
mod waiting;

#[test]
fn the_control_plane_enforces_permissions() {
    let cluster = support::cluster::Cluster::shared();
    let user = cluster.user();
    let list = || {
        support::http()
            .get(cluster.url() + "/api/v1/pods")
            .header("authorization", format!("Bearer {}", user.token))
            .call()
            .unwrap()
            .status()
    };
    assert_eq!(list(), 403);
    cluster.allow(&user, &["list"], &["pods"]);
    assert_eq!(list(), 200);
}
