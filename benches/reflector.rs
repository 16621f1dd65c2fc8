//! A peer for the benchmark: a node's pods in a plain kube-rs reflector.

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{reflector, watcher, watcher::Event},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = std::env::args().nth(1).ok_or("give the node's name as an argument")?;
    let pods: Api<Pod> = Api::all(Client::try_default().await?);
    let (store, writer) = reflector::store();
    let config = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
    let mut events = std::pin::pin!(reflector(writer, watcher(pods, config)));
    while let Some(event) = events.try_next().await? {
        match event {
            Event::InitDone => println!("ready with {} pods", store.len()),
            Event::Apply(pod) | Event::Delete(pod) => println!("{}", pod.name_any()),
            Event::Init | Event::InitApply(_) => {}
        }
    }
    Ok(())
}
