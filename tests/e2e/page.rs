//! The live page, in Chromium.

use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=document.title='run'>";

fn arena(size: u32) -> Value {
    let game = script("game", &format!("echo \"{MARKUP}\"; exec sleep 600"));
    let spec = json!({"lists": {"players": {"capacity": 4}}, "template": {"spec": {"containers": [game]}}});
    local_fleet("arena", size, spec)
}

#[tokio::test]
async fn an_operator_finds_a_player_a_miss_and_a_games_output_with_the_keyboard_alone() {
    let objects = [arena(2), scaler("arena", buffer(2, 2), json!({}))];
    let mut local = Local::start(&objects, &["--record-client"]).await;
    let browser = Browser::start().await;
    local.until_log(&format!("Watch it at {}/ ", local.page())).await;
    browser.open(&local.page()).await;
    browser.until_shows("#fleets", "2 Scheduled").await;
    browser.until_shows("#requests", "No request has come yet").await;
    for game in local.games::<2>("arena").await {
        game.ready().await;
    }
    let party = json!({"lists": {"players": {"addValues": ["ann-42", MARKUP]}}});
    let taken = local.allocate(party).await.server().to_owned();
    for outcome in ["Granted arena-", "Refused: fleet arena in namespace default has 2 Allocated"] {
        browser.focus("#ask button").await;
        browser.press(Browser::ENTER).await;
        browser.until_shows("#answer", outcome).await;
    }
    browser.until_shows("#attention", "The Fleet is at its maximum").await;
    browser.until_shows("#requests", "has 2 Allocated").await;
    browser.until("document.querySelector('.chart')?.ariaLabel.includes('2 grants')").await;

    browser.press("/ANN-42").await;
    browser.until_shows("#found", "ann-42 in list players").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#server-name", &taken).await;
    for (part, text) in [("#facts", "by 127.0.0.1"), ("#facts", MARKUP), ("#output", MARKUP)] {
        browser.until_shows(part, text).await;
    }
    assert_eq!(
        browser.evaluate("[document.title, document.images.length]").await,
        json!(["muster", 1])
    );
    browser.press(Browser::ESCAPE).await;
    browser.focus("#fleets a").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#nodes", "2 of 2 Allocated").await;
    browser
        .until(
            "document.querySelector('.tile[title*=\"Allocated, 50% full\"]')?.textContent == 'A'",
        )
        .await;
    browser.focus("#nodes .tile").await;
    browser.press(&[Browser::RIGHT, Browser::ENTER].concat()).await;
    browser.until("document.querySelector('#nodes .tile + .tile').title.startsWith(document.querySelector('#server[open] h2')?.innerText)").await;
    browser.press(Browser::ESCAPE).await;

    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true});
    browser.tool("Emulation.setDeviceMetricsOverride", phone).await;
    browser.until("innerWidth == 360 && document.documentElement.scrollWidth <= 360").await;
    let background = "getComputedStyle(document.documentElement).backgroundColor";
    let light = browser.evaluate(background).await;
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.tool("Emulation.setEmulatedMedia", dark).await;
    assert_ne!(browser.evaluate(background).await, light);
    let elsewhere = "performance.getEntriesByType('resource').filter(one => !one.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(elsewhere).await, 0);
    let errors = browser.errors().await;
    assert!(
        errors.as_array().unwrap().iter().all(|error| error.to_string().contains("429")),
        "{errors}"
    );

    local.service.process.kill();
    browser.until_shows("#notice", "The connection to muster is lost").await;
}

#[tokio::test]
async fn another_site_can_neither_read_it_nor_post_to_it_and_mtls_closes_the_form() {
    let local = Local::start(&[fleet("arena", 2)], &["--simulate"]).await;
    let status = async |method: Method, path: &str, header: (&str, &str)| {
        let request = local.http.request(method, local.page() + path).header(header.0, header.1);
        Reply::of(request.header("user-agent", "Mozilla/5.0")).await.status
    };
    for (method, path) in [
        (Method::GET, "/"),
        (Method::GET, "/api/overview"),
        (Method::GET, "/status"),
        (Method::POST, "/api/allocate"),
    ] {
        for foreign in [
            ("host", "game.example"),
            ("host", "127.0.0.1.example"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
        ] {
            assert_eq!(status(method.clone(), path, foreign).await, 403, "{path} {foreign:?}");
        }
        assert_eq!(status(method, path, ("origin", &local.page())).await, 200);
    }
    assert_has(local.status().await, "1 Ready, 1 Allocated");
    let by_name = local.http.get(local.page() + "/status").header("host", "my-laptop");
    assert_eq!(Reply::of(by_name).await.status, 200);

    let secure = Local::start(&[fleet("arena", 1)], &["--simulate", "--mtls"]).await;
    assert_eq!(Reply::of(local.http.post(secure.page() + "/api/allocate")).await.status, 404);
}

#[tokio::test]
async fn cluster_console_shows_what_its_user_may_see_and_has_no_form() {
    let space = Space::new().await;
    let rbac = |kind: &str| format!("/apis/rbac.authorization.k8s.io/v1/namespaces/*/{kind}");
    let (metadata, verbs) = (json!({"name": "viewer"}), ["list", "watch"]);
    let rules = json!([{"apiGroups": ["agones.dev"], "resources": ["fleets", "gameservers"], "verbs": verbs}]);
    let subjects = json!([{"kind": "ServiceAccount", "name": "viewer", "namespace": space.name}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "viewer"});
    space.create("/api/v1/namespaces/*/serviceaccounts", json!({"metadata": metadata})).await;
    space.create(&rbac("roles"), json!({"metadata": metadata, "rules": rules})).await;
    space
        .create(
            &rbac("rolebindings"),
            json!({"metadata": metadata, "roleRef": role, "subjects": subjects}),
        )
        .await;
    let browser = Browser::start().await;
    let port = free_port();
    let mut command = Service::command("muster", &space, &space.kubeconfig_of("viewer").await);
    let console = Process::start(command.args(["console", "--cluster", &format!("--port={port}")]));
    let url = format!("http://127.0.0.1:{port}/");
    until("the address", async || console.log().contains(&url)).await;
    browser.open(&url).await;
    browser.until_shows("#fleets", "There are no Fleets yet").await;
    browser.until_shows("#attention", "Nodes are not shown").await;
    space.create(FLEETS, fleet("arena", 2)).await;
    space.add_servers(2, json!({})).await;
    space.set_state("g001", "Error").await;
    browser.until_shows("#attention", "1 server is stuck or failing").await;
    browser.focus("#attention .name").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#facts", "cannot list its Events").await;
    assert_eq!(browser.evaluate("document.querySelector('#ask').checkVisibility()").await, false);
    assert_eq!(Reply::of(http(None).post(url + "api/allocate")).await.status, 404);
}
