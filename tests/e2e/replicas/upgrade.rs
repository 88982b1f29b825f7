//! A replica of the first release beside one of today's. `tests/build-released` makes the former.

use muster_tests::*;
use serde_json::json;

#[tokio::test]
async fn old_and_new_keep_each_others_receipts() {
    let (space, redis) = (Space::new().await, Redis::start().await);
    space.add_servers(1, seats(100)).await;
    let released = std::env::var("RELEASED_ALLOCATOR").unwrap();
    let mut command = Service::command(&released, &space, &space.cluster.kubeconfig());
    let old = Service::start(command.args(["--disable-tls", &redis.flag()]), &space.name).await;
    let new = Service::allocator(&space, &[&redis.flag()]).await;
    let taken = async || seats_taken(&space.get(SERVERS, "g000").await);
    let ask = async |replica: &Service, n: usize| {
        replica.allocate_with(seat(), &[("idempotency-key", &format!("k{n}"))]).await
    };

    for replicas in [[&old, &new], [&new, &old]] {
        let replies =
            futures_util::future::join_all((0..20).map(|n| ask(replicas[n % 2], n))).await;
        assert!(replies.iter().all(|reply| reply.server() == "g000"));
        assert_eq!(taken().await, 20);
    }
    new.release(seat(), "k0").await.expect(400, "no record of what it added");
    for n in (1..20).step_by(2) {
        assert_eq!(new.release(seat(), &format!("k{n}")).await.body["repeated"], json!(false));
        ask(&old, 100 + n).await.server();
        assert_eq!(new.release(seat(), &format!("k{n}")).await.body["repeated"], json!(true));
    }
    ask(&new, 0).await.server();
    assert_eq!(taken().await, 20);
}
