//! The live page, in Chromium.

use http::Method;
use muster_tests::*;
use serde_json::{Value, json};

const MARKUP: &str = "<img src=x onerror=document.title='run'>";

const EKS: &str = "arn:aws:eks:us-east-1:123456789012:cluster/games-production-us-east-1";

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
        browser.focus("#allocate").await;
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
    browser.until_shows("#attention", "Nodes are not shown: you may not list them").await;
    space.create(FLEETS, fleet("arena", 2)).await;
    space.add_servers(2, json!({})).await;
    space.set_state("g001", "Error").await;
    browser.until_shows("#attention", "1 server is stuck or failing").await;
    browser.until_shows("#fleets", "Scaler not known").await;
    browser.focus("#attention .name").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#facts", "cannot list its Events").await;
    assert_eq!(browser.evaluate("document.querySelector('#ask').checkVisibility()").await, false);
    assert_eq!(Reply::of(http(None).post(url + "api/allocate")).await.status, 404);
}

#[tokio::test]
async fn a_crash_keeps_its_panel_and_updates_leave_the_user_alone() {
    let game = script(
        "game",
        r"seq 400; sleep 1; printf '\033[31mTraceback\033[0m\n' >&2; exec sleep 600",
    );
    let spec = json!({"lists": {"players": {"capacity": 4}}, "template": {"spec": {"containers": [game]}}});
    let objects = [local_fleet("arena", 3, spec)];
    let local = Local::start(&objects, &[]).await;
    for game in local.games::<3>("arena").await {
        game.ready().await;
    }
    local.until_log("Traceback").await;
    let browser = Browser::start().await;
    browser.open(&local.page()).await;
    browser.until_shows("#fleets", "3 Ready").await;
    browser
        .evaluate(
            "getSelection().selectAllChildren(window.link = document.querySelector('#fleets a'))",
        )
        .await;
    let taken = local
        .allocate(json!({"lists": {"players": {"addValues": ["José"]}}}))
        .await
        .server()
        .to_owned();
    browser.until_shows("#fleets", "1 Allocated").await;
    assert_eq!(
        browser.evaluate("[link.isConnected, getSelection().toString()]").await,
        json!([true, "arena"])
    );

    browser.click("#allocate", 2).await;
    browser.until_shows("#answer", "Granted").await;
    browser.until_shows("#fleets", "1 Ready").await;
    local.allocate(json!({})).await.server();
    browser.until_shows("#attention", "3 of 3 in use, and no scaler is adding any").await;
    browser.evaluate("document.querySelector('#wait').value = 600").await;
    browser.click("#allocate", 1).await;
    local.until_metric("muster_allocator_waiting_requests", 1.0).await;
    browser.until_shows("#requests", "waiting").await;
    browser.click("#cancel", 1).await;
    browser.until_shows("#answer", "Cancelled. No server was taken.").await;
    local.until_metric("muster_allocator_waiting_requests", 0.0).await;

    local
        .started("arena")
        .iter()
        .find(|game| game.name == taken)
        .unwrap()
        .post("/shutdown", json!({}))
        .await;
    local.until_status("1 Scheduled, 2 Allocated").await;
    browser.press(&["/jose", Browser::ENTER].concat()).await;
    for (part, text) in
        [("#facts", "UTC: Shutdown"), ("#facts", "José"), ("#output", "102 earlier lines")]
    {
        browser.until_shows(part, text).await;
    }
    browser.until("document.querySelector('#output .err')?.textContent == 'Traceback'").await;
    assert_has(local.muster(&format!("describe {taken}")).await.ok(), "UTC: Shutdown");

    std::fs::write(local.file(), "kind: Fleet").unwrap();
    local.until_status("The last edit was rejected").await;
    local.process.signal(rustix::process::Signal::STOP);
    browser
        .until_shows("#server .notice", "The connection to muster is lost. This is as it was at")
        .await;
}

#[tokio::test]
async fn several_contexts_stand_side_by_side_and_a_lost_one_hides_no_other() {
    let space = Space::new().await;
    let mut autoscaler = Service::autoscaler(&space, &space.cluster.kubeconfig(), &[]).await;
    space.create(FLEETS, fleet("arena", 1)).await;
    space.add_servers(1, json!({})).await;
    space.create(SCALERS, scaler("arena", buffer(1, 5), json!({}))).await;
    until("a status", async || space.get(SCALERS, "arena").await["status"]["lease"].is_string())
        .await;
    let mut config: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(space.cluster.kubeconfig()).unwrap())
            .unwrap();
    let (context, mut lost) =
        (config["contexts"][0]["context"].take(), config["clusters"][0].clone());
    (lost["name"], lost["cluster"]["server"]) =
        ("lost".into(), format!("https://127.0.0.1:{}", free_port()).into());
    config["clusters"].as_array_mut().unwrap().push(lost);
    let elsewhere = merged(context.clone(), json!({"cluster": "lost"}));
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo Sign in again >&2; exit 3"], "interactiveMode": "Never"});
    config["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "expired", "user": {"exec": plugin}}));
    let signed_out = merged(context.clone(), json!({"user": "expired"}));
    config["contexts"] = json!([
        {"name": "eu", "context": context}, {"name": EKS, "context": context},
        {"name": "ap", "context": elsewhere}, {"name": "sa", "context": signed_out},
    ]);
    let file = space.cluster.scratch().join("kubeconfig");
    std::fs::write(&file, config.to_string()).unwrap();
    let with = |line: &str, contexts: &[&str]| {
        let mut command = Service::command("muster", &space, &file);
        command.args(line.split(' ')).args(contexts.iter().flat_map(|name| ["--context", name]));
        command
    };
    let muster = |line: &str| with(line, &["eu", EKS, "ap", "sa"]);
    let status = run(&mut muster("status")).await.ok();
    assert_eq!(
        status.lines().filter(|line| line.contains("arena") && line.ends_with("1 Ready")).count(),
        2,
        "{status}"
    );
    assert_has(&status, "OUT OF REACH  WHY\nap");
    assert_has(&status, "its credential plugin ended with exit status: 3. Sign in again");
    assert_has(run(&mut muster("describe g000")).await.ok(), "g000");

    let (browser, port) = (Browser::start().await, free_port());
    let mut console = Process::start(&mut muster(&format!("console --port={port}")));
    until("the address", async || console.log().contains("The page is at")).await;
    browser.open(&format!("http://127.0.0.1:{port}/")).await;
    browser.until_shows("#attention", "The cluster is out of reach").await;
    browser.until("document.querySelectorAll('#fleets article').length == 2").await;
    browser.until_shows("#attention", "Sign in again").await;
    let phone = json!({"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.tool("Emulation.setDeviceMetricsOverride", phone).await;
    browser.until("innerWidth == 380 && [...document.querySelectorAll('html, article')].every(one => one.scrollWidth <= one.clientWidth)").await;
    autoscaler.process.signal(rustix::process::Signal::TERM);
    autoscaler.process.exit().await;
    browser.until_shows("#attention", "muster's autoscaler stopped").await;
    space.delete("/apis/coordination.k8s.io/v1/namespaces/*/leases", "muster-autoscaler").await;
    assert_has(
        run(&mut muster("status")).await.ok(),
        "muster's autoscaler stopped, and its Lease is gone",
    );
    browser.until_shows("#attention", "muster's autoscaler stopped").await;
    browser.focus("#fleets a[href*=eks]").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#source", EKS).await;
    browser.until_shows("#summary", "it last said: 0 Allocated + buffer 1").await;

    for (contexts, part, text) in
        [(&["ap", "eu", EKS][..], "#source", EKS), (&["eu"], "#notice", "There is no cluster")]
    {
        console.kill();
        browser.until_shows("#notice", "The connection to muster is lost").await;
        console = Process::start(&mut with(&format!("console --port={port}"), contexts));
        browser
            .until(
                "!document.querySelector('#notice:not([hidden])')?.innerText.includes('is lost')",
            )
            .await;
        browser.until_shows(part, text).await;
    }
    browser.open(&format!("http://127.0.0.1:{port}/#cluster=eu&fleet={}/arena", space.name)).await;
    browser.until_shows("#summary", "arena").await;
    browser.evaluate("history.back()").await;
    browser.until_shows("#notice", "There is no cluster").await;
    browser
        .until("!document.querySelector('#summary').checkVisibility({visibilityProperty: true})")
        .await;
}

#[tokio::test]
async fn the_form_sends_pings_once_a_press_and_its_link_leads_to_the_right_regions_server() {
    let text = std::fs::read_to_string(root().join("examples/regions.yaml")).unwrap();
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let emptied = objects.iter_mut().find(|object| object["metadata"]["name"] == "ap").unwrap();
    emptied["spec"]["weight"] = 0.into();
    let (local, browser) = (Local::start(&objects, &["--simulate"]).await, Browser::start().await);
    browser.open(&local.page()).await;
    browser.until_shows("#attention", "Region ap of namespace default has weight 0").await;
    assert_has(local.status().await, "ap 0: it takes no new matches");
    browser.until("[...document.querySelectorAll('#fleets article')].every(one => one.innerText.includes('2 Ready'))").await;
    browser.focus("#pings").await;
    browser.press("ap=5, us=20, eu=90").await;
    browser.focus("#allocate").await;
    for is_held in [false, true, true, true] {
        let enter = json!({"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": is_held});
        browser.tool("Input.dispatchKeyEvent", enter).await;
        browser.until_shows("#answer", " in us at ").await;
    }
    browser.until_shows("#requests", " in us, 20 ms").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('#requests > div').length").await, 1);
    browser.click("#answer a", 1).await;
    browser.until_shows("#server-name", "us/arena-").await;
    browser.until_shows("#facts", "Allocated").await;
    assert_eq!(browser.errors().await, json!([]));
}

#[tokio::test]
async fn games_of_one_name_keep_their_own_output_and_a_crash_is_found_by_its_state() {
    let twin = |namespace: &str, line: &str| {
        let pod = json!({"spec": {"containers": [script("game", line)]}});
        json!({
            "apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": "twin", "namespace": namespace},
            "spec": {"ports": [{"containerPort": 7654}], "template": pod, "health": {"disabled": true}},
        })
    };
    let crash = "echo Traceback >&2; sleep 0.2; seq 200; exec sleep 600";
    let crashing = json!({"health": {"disabled": false, "periodSeconds": 600}, "template": {"spec": {"containers": [script("game", crash)]}}});
    let objects = [
        twin("east", "echo from the east; exec sleep 600"),
        twin("west", "echo from the west; exec sleep 600"),
        local_fleet("arena", 1, crashing),
    ];
    let (local, browser) = (Local::start(&objects, &[]).await, Browser::start().await);
    for namespace in ["east", "west"] {
        browser.open(&format!("{}/#server={namespace}/twin", local.page())).await;
        browser.until_shows("#output", &format!("from the {namespace}")).await;
        browser
            .until("document.querySelector('#output').innerText.split('from the').length == 2")
            .await;
    }
    browser.press(Browser::ESCAPE).await;

    let [game] = local.games("arena").await;
    game.ready().await;
    local.until_log(" 200").await;
    let pid = rustix::process::Pid::from_raw(game.pid.try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    browser.until_shows("#fleets", &format!("1 seen to fail lately {}", game.name)).await;
    browser.press("/unhealthy").await;
    browser.until_shows("#found", "ended Unhealthy").await;
    browser.press(Browser::ENTER).await;
    browser.until_shows("#server-name", &game.name).await;
    browser.until("(({x, y}) => document.elementFromPoint(x + 9, y + 5)?.textContent)(document.querySelector('#output .err')?.getBoundingClientRect() ?? {x: 0, y: 0}) == 'Traceback'").await;
}
