//! `muster replay`, and its model beside a live run.

use std::fs;

use muster_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

async fn replay(folder: &TempDir, arguments: &str) -> Ran {
    run(program("muster").current_dir(folder).arg("replay").args(arguments.split(' '))).await
}

fn folder_with(files: &[(&str, String)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[tokio::test]
async fn scalers_are_compared_in_their_files_order_as_a_table_as_json_and_as_a_plot() {
    let shadow = scaler("arena", adaptive("1%", 5000), json!({"dryRun": true}));
    let folder = folder_with(&[
        ("z.json", scaler("arena", buffer(5, 5000), json!({})).to_string()),
        ("a.json", shadow.to_string()),
        (
            "day.csv",
            "Time;Players\n13.03.2027 17:00;1.010\n13.03.2027 19:00;\n13.03.2027 21:00;9.000\n"
                .into(),
        ),
    ]);
    let arguments =
        "z.json a.json --trace day.csv --players-per-server 10 --start-up 20s --match 5m";
    let ran = replay(&folder, &format!("{arguments} --plot day.html")).await;
    assert_has(&ran.stderr, "note: 1 blank");
    assert_has(ran.ok(), "from 2027-03-13 17:00 to 2027-03-13 21:00 UTC");
    assert_has(fs::read_to_string(folder.path().join("day.html")).unwrap(), "Ready servers");

    for input in ["day.csv", "./a.json"] {
        assert_has(
            replay(&folder, &format!("{arguments} --plot {input}")).await.stderr,
            "would overwrite an input",
        );
    }

    let printed = replay(
        &folder,
        &format!("{arguments} --servers-per-node 20 --node-start-up 0s --plot day.html -o json"),
    )
    .await
    .ok();
    let [fixed, adaptive]: [Value; 2] = serde_json::from_str(&printed).unwrap();
    let number = |report: &Value, field: &str| report[field].as_f64().unwrap();
    assert_eq!(
        (&fixed["name"], &fixed["requests"]),
        (&json!("arena (z.json)"), &adaptive["requests"])
    );
    assert!((24_000.0..25_600.0).contains(&number(&fixed, "requests")), "{fixed}");
    assert!(number(&fixed, "refused") > 20.0 * number(&adaptive, "refused"), "{printed}");
    for field in ["readyServerHours", "allocatedServerHours", "nodeHours", "peakNodes", "starts"] {
        assert!(number(&adaptive, field) > number(&fixed, field), "{printed}");
    }
}

#[tokio::test]
async fn what_cannot_be_replayed_is_refused_with_its_cause() {
    let webhook = json!({"type": "Webhook", "webhook": {"url": "http://scaler.test"}});
    let folder = folder_with(&[
        ("good.json", scaler("good", buffer(5, 50), json!({})).to_string()),
        ("hook.json", scaler("hook", webhook, json!({})).to_string()),
        ("bad.json", scaler("bad", adaptive("1", 50), json!({})).to_string()),
        ("fleet.json", fleet("arena", 1).to_string()),
    ]);
    for (arguments, cause) in [
        ("good.json", "give --trace FILE, or --surge"),
        ("good.json --trace none.csv", "none.csv: No such file"),
        ("good.json --surge 10x", "such as from=500,to=5000"),
        ("good.json --surge from=1,to=2 --match 0s", "at least 1s"),
        ("good.json --surge from=1,to=4000000000", "over 1000000 servers"),
        ("hook.json --surge from=1,to=2", "hook: a Webhook cannot be replayed"),
        ("bad.json --surge from=1,to=2", "bad.json:1: spec.policy.adaptive.missRate"),
        ("fleet.json --surge from=1,to=2", "no FleetScaler"),
    ] {
        assert_has(replay(&folder, arguments).await.stderr, cause);
    }
}

/// Both sides get the same requests, but only the model's starts and matches vary in length.
#[tokio::test]
async fn the_model_refuses_about_as_many_as_a_live_run() {
    let demand = "--surge from=10,to=400,after=2s,over=10s,hold=8s --match 10s";
    let scaler = scaler("arena", buffer(4, 100), json!({}));
    let local = Local::start(
        &[local_fleet("arena", 4, json!({})), scaler],
        &["--simulate", "--start-up=2s", "--match=10s"],
    )
    .await;
    let ready = async || local.series("agones_fleets_replicas_count", "ready").await == Some(4.0);
    until("the buffer", ready).await;
    let mut loadtest = program("muster-loadtest");
    loadtest.args(["--fleet=arena", "-o=json", "--url", &local.url()]).args(demand.split(' '));
    let live: Value = serde_json::from_str(&run(&mut loadtest).await.stdout).unwrap();
    let printed = replay(&local.folder, &format!("all.yaml {demand} --start-up 2s -o json")).await;
    let [model]: [Value; 1] = serde_json::from_str(&printed.ok()).unwrap();

    assert_eq!(live["requests"], model["requests"]);
    let [live, model] = [&live["failed"], &model["refused"]].map(|count| count.as_f64().unwrap());
    assert!(model > 40.0 && (live - model).abs() < 0.2 * model, "{live} live, {model} modelled");
    local.until_status(" 0 Allocated + buffer 4").await;
}

#[tokio::test]
async fn an_allocators_own_log_can_be_replayed() {
    let space = Space::new().await;
    space.add_servers(2, json!({})).await;
    let allocator = Service::allocator(&space, &["--allocation-log"]).await;
    for _ in 0..5 {
        allocator.allocate(whole()).await;
    }
    until("five lines", async || allocator.process.log().matches("latency_ms").count() == 5).await;
    let folder = folder_with(&[
        ("scaler.json", scaler("arena", buffer(5, 5000), json!({})).to_string()),
        ("allocator.log", allocator.process.log()),
    ]);
    assert_has(replay(&folder, "scaler.json --trace allocator.log").await.ok(), "5 matches from");
}

#[tokio::test]
async fn a_fleetautoscaler_is_replayed_at_agones_pace() {
    let ours = scaler("arena", buffer(20, 5000), json!({"sync": null}));
    let kind = json!({"apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler"});
    let folder = folder_with(&[
        ("a.json", merged(ours.clone(), kind).to_string()),
        ("b.json", ours.to_string()),
    ]);
    let printed = replay(&folder, "a.json b.json --surge from=500,to=3000 -o json").await.ok();
    let reports: [Value; 2] = serde_json::from_str(&printed).unwrap();
    let [agones, muster] = reports.map(|report| report["refused"].as_u64().unwrap());
    assert!(agones > muster * 5 / 4, "{printed}");
}

#[tokio::test]
async fn callers_wait_as_their_fleets_rule_says() {
    let folder = folder_with(&[
        ("scaler.json", scaler("arena", buffer(1, 5000), json!({})).to_string()),
        ("rule.json", rule("arena", json!({"requests": {"wait": "1m"}})).to_string()),
        ("day.csv", "time,players\n2027-03-13 17:00,1000\n2027-03-13 18:00,1000\n".into()),
    ]);
    let refused = async |more: &str| {
        let line =
            format!("scaler.json rule.json --trace day.csv --players-per-server 10 -o json{more}");
        serde_json::from_str::<Value>(&replay(&folder, &line).await.ok()).unwrap()[0]["refused"]
            .as_u64()
    };
    assert!(refused("").await < Some(5) && refused(" --wait 0s").await > Some(100));
}
