use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::*;

const LEADER: &str = "muster_autoscaler_leader";

#[tokio::test]
async fn one_replica_leads_and_the_next_does_not_cut_a_delay_short() {
    let (space, mut first) = scaling().await;
    first.until_metric(LEADER, 1.0).await;
    let mut second = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space
        .create(
            SCALERS,
            scaler("arena", buffer(20, 20), json!({"scaleDown": {"delay": "4s", "maxStep": 5}})),
        )
        .await;
    until_size(&space, "arena", 20).await;
    assert_eq!(
        (second.metric(LEADER).await, second.metrics().await.contains("agones_")),
        (0.0, false)
    );

    let lowered = Instant::now();
    space.patch(SCALERS, "arena", json!({"spec": {"policy": buffer(12, 20)}})).await;
    until_reason(&space, "arena", "held at 20 by scaleDown.delay").await;
    first.process.signal(Signal::TERM);
    assert!(first.process.exit().await.success());
    until_size(&space, "arena", 12).await;
    assert!(lowered.elapsed() >= Duration::from_secs(5), "the delay and one more step");
    assert_eq!(resizes(&space, "arena").await, 3);

    let third = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    second.process.signal(Signal::STOP);
    third.until_metric(LEADER, 1.0).await;
    second.process.signal(Signal::CONT);
    second.until_metric(LEADER, 0.0).await;
    assert!(!second.process.has_exited());
}

#[tokio::test]
async fn a_leader_whose_watch_hangs_gives_way_to_a_healthy_standby() {
    let space = Space::new().await;
    let relay = Relay::start(&space.cluster).await;
    let hung = Service::autoscaler(&space, &relay.kubeconfig, &["--max-watch-silence=3s"]).await;
    space.create(FLEETS, fleet("arena", 0)).await;
    space.create(SCALERS, scaler("arena", buffer(2, 20), json!({}))).await;
    until_size(&space, "arena", 2).await;

    relay.freeze_watches(true);
    space.add_servers(5, json!({"state": "Allocated"})).await;
    let status = until_reason(&space, "arena", "muster cannot watch the cluster").await;
    assert_eq!(
        (&status["ableToScale"], &status["conditions"][0]["reason"]),
        (&json!(false), &json!("StaleCache"))
    );

    let standby = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    assert_eq!(
        until_reason(&space, "arena", "5 Allocated + buffer 2 = 7").await["ableToScale"],
        true
    );
    assert_eq!((hung.metric(LEADER).await, standby.metric(LEADER).await), (0.0, 1.0));
    assert_has(hung.process.log(), "giving up the Lease");
}
