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
