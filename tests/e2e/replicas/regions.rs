//! Routers in front of three regions that run muster.

use muster_tests::*;
use serde_json::{Value, json};

const WAITING: &str = "muster_allocator_waiting_requests";

async fn regions() -> Regions {
    Regions::start(Space::new().await, [0; 3], &[]).await
}

fn arena() -> Value {
    merged(anywhere(), whole())
}

fn cluster(reply: &Reply) -> &str {
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.headers["muster-cluster"].to_str().unwrap()
}

async fn gains(region: &Region, count: usize) {
    region.space.add_servers(count, json!({"lists": {"players": {"capacity": 4}}})).await;
    until("the servers", async || region.allocator.metrics().await.contains("watch_stale 0")).await;
}

async fn until_served_by(router: &Service, headers: &[(&str, &str)]) -> Reply {
    eventually("a grant", async || {
        Some(router.allocate_with(arena(), headers).await).filter(|r| r.status == 200)
    })
    .await
}

#[tokio::test]
async fn an_emptied_region_takes_no_match_and_still_has_its_retries_lookups_rejoins_and_releases() {
    let (regions, redis) = (regions().await, Redis::start().await);
    let routers = [
        regions.router(Some(&redis)).await,
        regions.router(Some(&redis)).await,
        regions.router(None).await,
    ];
    gains(&regions.eu, 3).await;
    let seated = merged(arena(), json!({"lists": {"players": {"addValues": ["ann"]}}}));
    let key = [("idempotency-key", "k"), PINGS, ("prefer", "wait=60")];
    let first = routers[0].allocate_with(seated.clone(), &key).await;
    assert_eq!(cluster(&first), "eu");
    gains(&regions.us, 9).await;
    regions.home.patch(POLICIES, "eu", json!({"spec": {"weight": 0}})).await;

    for router in &routers {
        let only_eu = [("muster-latencies", "eu=1")];
        let misfit = merged(anywhere(), json!({"selectors": [{"matchLabels": {"no": "such"}}]}));
        until("the edit", async || {
            router
                .allocate_with(misfit.clone(), &only_eu)
                .await
                .body
                .to_string()
                .contains("no_cluster")
        })
        .await;
        assert_eq!(cluster(&until_served_by(router, &[PINGS]).await), "us");
        let retry = router.allocate_with(seated.clone(), &key).await;
        assert_eq!((cluster(&retry), retry.server()), ("eu", first.server()));
        let found = router.look_up(seated.clone(), &key[..1]).await.unwrap();
        assert_eq!(
            (cluster(&found), &found.body["server"]["gameServerName"]),
            ("eu", &json!(first.server()))
        );
        for (player, wanted) in [("ann", "eu"), ("bob", "us")] {
            let running = json!({"gameServerState": "Allocated", "lists": {"players": {"containsValue": player}}});
            let rejoin = merged(anywhere(), json!({"selectors": [running, {}]}));
            assert_eq!(cluster(&router.allocate_with(rejoin, &[PINGS]).await), wanted);
        }
    }
    let end = routers[2].look_up(seated.clone(), &[key[0], ("prefer", "wait=60, seen=Allocated")]);
    assert_eq!(routers[1].release(seated, "k").await.status, 200);
    assert_eq!(end.await.unwrap().body["reason"], "Released");
    assert_eq!(regions.eu.space.servers_in("Ready").await.len(), 2);
}

#[tokio::test]
async fn a_key_that_spilled_is_found_with_no_redis_and_after_redis_is_emptied() {
    let (regions, mut redis) = (regions().await, Redis::start().await);
    let routers = [
        regions.router(Some(&redis)).await,
        regions.router(Some(&redis)).await,
        regions.router(None).await,
    ];
    gains(&regions.us, 1).await;
    let key = [("idempotency-key", "k"), PINGS];
    assert_eq!(cluster(&until_served_by(&routers[0], &key).await), "us");
    gains(&regions.eu, 2).await;
    assert_eq!(cluster(&until_served_by(&routers[1], &[PINGS]).await), "eu");

    redis.process.kill();
    routers[1].until_metric("muster_allocator_redis_up", 0.0).await;
    let _redis = Redis::start_on(redis.port, &[]).await;
    routers[1].until_metric("muster_allocator_redis_up", 1.0).await;
    for router in &routers[1..] {
        assert_eq!(cluster(&router.allocate_with(arena(), &key).await), "us");
    }
    assert_eq!(regions.eu.space.servers_in("Allocated").await.len(), 1);
}

#[tokio::test]
async fn waiters_grow_the_nearest_region_that_can_and_go_to_whichever_first_has_servers() {
    let regions = regions().await;
    regions.home.install_crd_of("muster-autoscaler").await;
    for (region, most) in [(&regions.eu, 1), (&regions.us, 9)] {
        region.space.create(FLEETS, fleet("arena", 1)).await;
        region.space.create(SCALERS, scaler("arena", buffer(1, most), json!({}))).await;
    }
    regions.eu.space.add_servers(1, json!({"state": "Allocated"})).await;
    let router = regions.router(None).await;
    let waiters = [(); 3].map(|()| router.send(arena(), &[PINGS, ("prefer", "wait=60")]));
    regions.us.allocator.until_metric(WAITING, 3.0).await;
    assert_eq!(regions.eu.allocator.metric(WAITING).await, 0.0);

    gains(&regions.ap, 3).await;
    for waiter in waiters {
        assert_eq!(cluster(&waiter.await.unwrap()), "ap");
    }
    regions.us.allocator.until_metric(WAITING, 0.0).await;
    let spilled = regions.ap.space.get(SERVERS, "g000").await["metadata"]["annotations"]["muster.dev/spilled-from"].take();
    assert!(spilled.as_str().unwrap().ends_with(" us"), "{spilled}");
    assert_eq!(
        router.series("muster_allocator_cluster_spills_total", r#"to="ap""#).await,
        Some(3.0)
    );
    assert_eq!(router.metric("muster_allocator_cluster_possibly_stranded_total").await, 0.0);
}

#[tokio::test]
async fn a_key_that_spilled_is_found_when_only_its_own_record_is_lost() {
    let (regions, redis) = (regions().await, Redis::start().await);
    let rights = ["-@all", "+@read", "+@write", "+@scripting", "+@pubsub", "+@connection"];
    redis.call(&[&["acl", "setuser", "default"], &rights[..]].concat()).await;
    let routers = [regions.router(Some(&redis)).await, regions.router(Some(&redis)).await];
    gains(&regions.us, 1).await;
    let key = [("idempotency-key", "k"), PINGS];
    assert_eq!(cluster(&until_served_by(&routers[0], &key).await), "us");
    gains(&regions.eu, 2).await;
    assert_eq!(cluster(&until_served_by(&routers[1], &[PINGS]).await), "eu");

    let record = redis.call(&["keys", "muster:v1:cluster:*"]).await;
    assert_eq!(redis.call(&["getdel", record.trim()]).await.trim(), "us");
    assert_eq!(cluster(&routers[1].look_up(arena(), &key[..1]).await.unwrap()), "us");
    assert_eq!(cluster(&routers[1].allocate_with(arena(), &key).await), "us");
    assert_eq!(redis.call(&["get", record.trim()]).await.trim(), "us");
    assert_eq!(regions.eu.space.servers_in("Allocated").await.len(), 1);
    assert_eq!(routers[0].metric("muster_allocator_redis_errors_total").await, 0.0);
}
