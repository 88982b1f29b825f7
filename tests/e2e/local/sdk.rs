//! The SDK over HTTP.

use http::Method;

use super::*;

async fn one_game() -> (Local, Game) {
    let local = Local::start(
        &[local_fleet("arena", 1, json!({"lists": {"players": {"capacity": 2}}}))],
        &[],
    )
    .await;
    let [game] = local.games("arena").await;
    game.ready().await;
    (local, game)
}

#[tokio::test]
async fn a_watching_game_sees_every_allocation() {
    let (local, game) = one_game().await;
    let mut watch = game.request(Method::GET, "/watch/gameserver").send().await.unwrap();
    let allocate = |n: u32| {
        local.allocate(merged(
            seat(),
            json!({"metadata": {"annotations": {"match": n.to_string()}}}),
        ))
    };
    futures_util::future::join_all((0..10).map(allocate)).await;
    let mut lines = String::new();
    while lines.matches('\n').count() < 11 {
        lines += &String::from_utf8_lossy(&watch.chunk().await.unwrap().unwrap());
    }
    assert_has(lines.lines().next().unwrap(), r#""state":"Ready""#);
    (0..10).for_each(|n| assert_has(&lines, &format!(r#""match":"{n}""#)));

    let upgrade = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "a2V5"),
    ];
    let request = upgrade
        .iter()
        .fold(game.request(Method::GET, "/watch/gameserver"), |request, (name, value)| {
            request.header(*name, *value)
        });
    let (mut socket, mut frame) = (request.send().await.unwrap().upgrade().await.unwrap(), [0; 14]);
    tokio::io::AsyncReadExt::read_exact(&mut socket, &mut frame).await.unwrap();
    assert_eq!(&frame[4..], br#"{"result":"#);
}

#[tokio::test]
async fn labels_counters_and_lists_change_within_their_bounds() {
    let (local, game) = one_game().await;
    let label =
        |value| game.call(Method::PUT, "/metadata/label", json!({"key": "map", "value": value}));
    label("not a label").await.expect(400, "must be at most 63");
    label("dust").await;
    game.call(Method::PUT, "/metadata/annotation", json!({"key": "note", "value": "é\n"})).await;
    let grant = local
        .allocate(json!({"selectors": [{"matchLabels": {"agones.dev/sdk-map": "dust"}}]}))
        .await;
    assert_eq!(grant.body["metadata"]["annotations"]["agones.dev/sdk-note"], "é\n");

    let counter = |body| game.call(Method::PATCH, "/v1beta1/counters/seats", body);
    assert_eq!(
        counter(json!({"countDiff": "7"})).await.body,
        json!({"name": "seats", "count": "7", "capacity": "10"})
    );
    counter(json!({"countDiff": i64::MAX})).await.expect(400, "out of range");
    assert_eq!(counter(json!({"capacity": 4})).await.body["count"], "4");
    Reply::of(game.request(Method::GET, "/v1beta1/counters/rooms"))
        .await
        .expect(404, "counter not found");

    let value = async |verb, value| {
        game.call(Method::POST, &format!("/v1beta1/lists/players:{verb}"), json!({"value": value}))
            .await
    };
    value("addValue", "ann").await;
    value("addValue", "ann").await.expect(409, "already exists");
    value("addValue", "bob").await;
    value("addValue", "cy").await.expect(400, "the list is full");
    value("removeValue", "cy").await.expect(404, "not found");
    value("removeValue", "ann").await;
    let resized =
        game.call(Method::PATCH, "/v1beta1/lists/players", json!({"capacity": "5"})).await;
    assert_eq!(resized.body, json!({"name": "players", "capacity": "5", "values": ["bob"]}));
}

#[tokio::test]
async fn games_that_share_a_fixed_sdk_port_each_reach_their_own_server() {
    let port = free_port();
    let call = |path| format!("env -i \"$(which curl)\" -sd '{{}}' 127.0.0.1:{port}/{path}");
    let game = format!(
        "{}; until [ -e $MUSTER_SERVER ]; do sleep 0.05; done; {}; exec sleep 600",
        call("ready"),
        call("allocate")
    );
    let spec = merged(
        containers(json!([script("game", &game)])),
        json!({"sdkServer": {"httpPort": port}}),
    );
    let local = Local::start(&[local_fleet("arena", 3, spec)], &[]).await;
    local.until_status("arena 3 3 Ready\n").await;
    let games: [Game; 3] = local.games("arena").await;
    std::fs::write(local.folder.path().join(&games[1].name), "").unwrap();
    local.until_status("arena 3 2 Ready, 1 Allocated\n").await;
    assert_eq!(games[1].state().await, "Allocated");

    let stranger = local.http.post(format!("http://127.0.0.1:{port}/shutdown"));
    Reply::of(stranger).await.expect(400, "3 servers share SDK port");
}

#[tokio::test]
async fn a_stranger_on_the_fixed_sdk_port_can_be_the_only_servers_game_but_not_end_anothers_match()
{
    for is_its_game in [true, false] {
        let port = free_port();
        let fleet = local_fleet("arena", 1, json!({"sdkServer": {"httpPort": port}}));
        let local = Local::start(&[fleet], &[]).await;
        let [game] = local.games("arena").await;
        let call = |path| Reply::of(local.http.post(format!("http://127.0.0.1:{port}/{path}")));
        if is_its_game {
            _ = call("ready").await
        } else {
            game.ready().await
        }
        local.allocate(whole()).await.server();
        let status = call("ready").await.status;
        let wanted = if is_its_game { (200, "Ready") } else { (400, "Allocated") };
        assert_eq!((status, game.state().await.as_str().unwrap()), wanted);
    }
}

#[tokio::test]
async fn player_tracking_is_named_as_unsupported() {
    let (_local, game) = one_game().await;
    let reply = game.call(Method::POST, "/alpha/player/connect", json!({"playerID": "ann"})).await;
    reply.expect(501, "keep players in a list");
    let grpc = game.request(Method::POST, "/agones.dev.sdk.alpha.SDK/PlayerConnect");
    let reply = grpc.header("content-type", "application/grpc").send().await.unwrap();
    assert_eq!(reply.headers()["grpc-status"], "12");
}

#[tokio::test]
async fn a_flag_raises_the_capacity_of_lists_and_no_server_outgrows_a_cluster() {
    let fleet = local_fleet("arena", 1, json!({"lists": {"players": {"capacity": 3000}}}));
    let local = Local::start(&[fleet], &["--max-list-capacity=5000"]).await;
    let check = format!("check {}", local.file().display());
    assert_has(local.muster(&check).await.stderr, "0 to 1000, unless --max-list-capacity");
    local.muster(&format!("{check} --max-list-capacity=3000")).await.ok();
    let [game] = local.games("arena").await;
    game.ready().await;
    let resize = |to| game.call(Method::PATCH, "/v1beta1/lists/players", json!({"capacity": to}));
    assert_eq!(resize(5000).await.body["capacity"], "5000");
    resize(5001).await.expect(400, "0 to 5000");
    let act = |action| local.allocate(merged(seat(), json!({"lists": {"players": action}})));
    act(json!({"capacity": 5001})).await.expect(400, "0 to 5000");
    assert_eq!(act(json!({"capacity": 4000})).await.body["lists"]["players"]["capacity"], "4000");

    let large = |letter: &str| letter.repeat(900_000);
    let add = |value| game.call(Method::POST, "/v1beta1/lists/players:addValue", value);
    assert_eq!(add(json!({"value": large("a")})).await.status, 200);
    add(json!({"value": large("b")})).await.expect(400, "1.5 MiB");
    assert_has(act(json!({"addValues": [large("c")]})).await.body.to_string(), "1.5 MiB");
    let stored = game.server().await["status"]["lists"]["players"]["values"].take();
    assert_eq!(stored.as_array().unwrap().len(), 1);
}
