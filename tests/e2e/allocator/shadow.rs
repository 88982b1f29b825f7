//! The example proxy that copies live requests to a dry run.

use muster_tests::*;

#[tokio::test]
async fn callers_get_the_live_answer_and_a_disagreement_is_printed() {
    let (games, elsewhere, ca) = (Space::new().await, Space::new().await, Certificate::ca("all"));
    games.add_servers(1, serde_json::json!({})).await;
    let server = Certificate::server(&ca);
    let live = Service::secure_allocator(&games, &server, &ca, &[]).await;
    let shadow = Service::secure_allocator(&elsewhere, &server, &ca, &["--dry-run"]).await;
    let (folder, port) = (games.cluster.scratch(), free_port());
    Certificate::client("matchmaker", &ca).save(&folder);
    let proxy = |shadow: &Service| {
        let mut command = program("python3");
        command.current_dir(&folder).arg(root().join("examples/shadow.py"));
        command.args([
            "--live",
            &live.url(),
            "--shadow",
            &shadow.url(),
            "--port",
            &port.to_string(),
        ]);
        command.args(["--cacert=ca.crt", "--cert=tls.crt", "--key=tls.key"]);
        command
    };
    assert_has(run(&mut proxy(&live)).await.stderr, "does not answer as a muster dry run");

    let process = Process::start(&mut proxy(&shadow));
    let caller = Service {
        process,
        port,
        http: http(None),
        scheme: "http",
        namespace: games.name.clone(),
        ..shadow
    };
    let reply = eventually("the proxy", async || {
        Some(caller.allocate(whole()).await).filter(|reply| reply.status != 0)
    })
    .await;
    assert_eq!(reply.server(), "g000");
    until("the disagreement", async || caller.process.log().contains("live 200, muster 400")).await;
    assert_has(caller.process.log(), "--namespaces");
}
