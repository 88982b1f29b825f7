//! What becomes of a game's processes, and of their output.

use std::{fs, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

/// A Fleet whose game ignores SIGTERM, and has a child in its process group and one outside it.
fn family(replicas: u32) -> Value {
    let children = "sleep 600 & echo \"started $! 1\"; set -m; sleep 600 & echo \"started $! 1\"";
    let game = script("game", &format!("trap '' TERM; exec bash -c '{children}; wait'"));
    let pod = json!({"containers": [game], "terminationGracePeriodSeconds": 1});
    local_fleet("arena", replicas, json!({"template": {"spec": pod}}))
}

fn pid(process: &Game) -> Option<Pid> {
    Pid::from_raw(process.pid as i32)
}

async fn living_family(local: &Local) -> [Game; 3] {
    let family = local.games("arena").await;
    let [game, child, stray] = family.each_ref().map(|p| rustix::process::getpgid(pid(p)).unwrap());
    assert!(child == game && stray != game);
    family
}

#[tokio::test]
async fn no_descendant_outlives_muster_however_it_ends() {
    for signal in [Signal::INT, Signal::KILL] {
        let mut local = Local::start(&[family(1)], &[]).await;
        let family = living_family(&local).await;
        local.process.signal(signal);
        assert_eq!(local.service.process.exit().await.success(), signal == Signal::INT);
        for process in family {
            process.until_stopped().await;
        }
    }
}

#[tokio::test]
async fn no_descendant_outlives_its_server_and_no_other_server_is_touched() {
    for crashes in [true, false] {
        let local = Local::start(&[family(1), local_fleet("lobby", 1, json!({}))], &[]).await;
        let (processes, [other]) = (living_family(&local).await, local.games("lobby").await);
        match crashes {
            true => kill_process(pid(&processes[0]).unwrap(), Signal::KILL).unwrap(),
            false => local.edit(&[family(0), local_fleet("lobby", 1, json!({}))]),
        }
        for process in processes {
            process.until_stopped().await;
        }
        assert!(is_running(other.pid).await);
    }
}

#[tokio::test]
async fn a_game_behind_a_start_script_gets_its_grace_period() {
    for start in ["", "set -m;", "env -i PATH=\"$PATH\""] {
        let saving =
            "trap \"sleep 1; touch saved; exit\" TERM; echo trapped; while :; do sleep 0.1; done";
        let game = json!({"name": "game", "command": ["bash", "-c", format!("{start} sh -c '{saving}' & wait")]});
        let fleet = |replicas| local_fleet("arena", replicas, containers(json!([game])));
        let local = Local::start(&[fleet(1)], &[]).await;
        local.until_log("| trapped").await;
        local.edit(&[fleet(0)]);
        until("the game to save", async || fs::exists(local.folder.path().join("saved")).unwrap())
            .await;
    }
}

#[tokio::test]
async fn a_fixed_port_passes_to_the_next_server_only_when_no_descendant_has_it() {
    let muster = program("muster");
    let game = script("game", "exec bash -c 'set -m; \"$MUSTER\" echo-game & wait'");
    let game =
        merged(game, json!({"env": [{"name": "MUSTER", "value": muster.get_program().to_str()}]}));
    let ports = json!([{"portPolicy": "Static", "containerPort": 1, "hostPort": free_port()}]);
    let spec = merged(containers(json!([game])), json!({"ports": ports}));
    let local = Local::start(&[local_fleet("arena", 1, spec)], &[]).await;
    for _ in 0..4 {
        let grant = local.allocate_with(whole(), &[("prefer", "wait=60")]).await;
        assert_eq!(play(&grant.body, "hello").await, "hello");
        let [start_script] = local.games(grant.server()).await;
        kill_process(pid(&start_script).unwrap(), Signal::KILL).unwrap();
    }
    assert!(!local.process.log().contains("is Error"), "{}", local.process.log());
}

#[tokio::test]
async fn a_fixed_port_that_a_dying_game_is_slow_to_let_go_is_waited_for() {
    let port = free_port();
    let ports = json!([{"portPolicy": "Static", "containerPort": 1, "hostPort": port}]);
    let local = Local::start(&[local_fleet("arena", 1, json!({"ports": ports}))], &[]).await;
    let [game] = local.games("arena").await;
    let lingering = UdpSocket::bind(("127.0.0.1", port)).await.unwrap();
    game.post("/allocate", json!({})).await;
    game.post("/shutdown", json!({})).await;
    sleep_ms(700).await;
    drop(lingering);
    local.games::<2>("arena").await;
    assert!(!local.process.log().contains("is Error"), "{}", local.process.log());
}

#[tokio::test]
async fn what_a_game_prints_as_muster_stops_is_all_shown() {
    let dump = "trap 'seq 1 9999; exit' TERM; echo trapped; while :; do sleep 0.1; done";
    let spec = containers(json!([script("game", dump)]));
    let mut local = Local::start(&[local_fleet("arena", 1, spec)], &[]).await;
    local.until_log("| trapped").await;
    local.process.signal(Signal::INT);
    assert!(local.service.process.exit().await.success());
    let log = local.process.log();
    let numbers = log.lines().filter_map(|line| line.split_once(" | ")?.1.parse::<u32>().ok());
    assert!(numbers.eq(1..=9999));
}

#[tokio::test]
async fn output_that_nobody_reads_is_kept_and_holds_up_neither_allocation_nor_the_end() {
    let (folder, port) = (tempfile::TempDir::new().unwrap(), free_port());
    let chatty = containers(json!([script("game", "touch $MUSTER_SERVER; exec yes")]));
    let echo = containers(json!([{"name": "game", "image": "game:1"}]));
    let dying = "until rm die 2>/dev/null; do sleep 0.1; done; echo last words; exit 1";
    let chatter = |replicas| {
        let fleets = json!([
            local_fleet("chatty", replicas, chatty.clone()),
            local_fleet("arena", 2, echo.clone()),
            local_fleet("quiet", 1, containers(json!([script("game", dying)]))),
        ]);
        fs::write(folder.path().join("all.json"), fleets.to_string()).unwrap();
    };
    chatter(4);
    let flags = format!("local all.json --allocation-log --admin-port=0 --http-port={port}");
    let mut command = program("muster");
    command.current_dir(&folder).args(flags.split(' ')).stdout(Stdio::piped());
    let mut muster = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let mut unread = BufReader::new(muster.stdout.take().unwrap()).lines();

    until("the games to talk", async || folder.path().read_dir().unwrap().count() == 5).await;
    sleep_ms(500).await;
    let url = format!("http://127.0.0.1:{port}/gameserverallocation");
    let allocate = || http(None).post(&url).json(&whole()).timeout(Duration::from_secs(10));
    for _ in 0..2 {
        until("a grant", async || Reply::of(allocate()).await.status == 200).await;
    }
    if cfg!(target_os = "linux") {
        let pipes = || {
            let files = fs::read_dir(format!("/proc/{}/fd", muster.id().unwrap())).unwrap();
            let targets = files.filter_map(|file| file.ok()?.path().read_link().ok());
            targets.filter(|target| target.to_string_lossy().starts_with("pipe:")).count()
        };
        let before = pipes();
        chatter(1);
        until("the pipes of three games to close", async || pipes() <= before - 6).await;
    }
    fs::write(folder.path().join("die"), "").unwrap();
    sleep_ms(3000).await;
    let last_words =
        async { while !unread.next_line().await.unwrap().unwrap().ends_with("| last words") {} };
    tokio::time::timeout(Duration::from_secs(60), last_words).await.unwrap();

    sleep_ms(500).await;
    kill_process(Pid::from_raw(muster.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert!(eventually("muster to end", async || muster.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn a_game_that_an_unread_terminal_holds_up_is_not_found_unhealthy() {
    let (folder, port) = (tempfile::TempDir::new().unwrap(), free_port());
    let game = "curl -sd '{}' 127.0.0.1:$AGONES_SDK_HTTP_PORT/allocate; exec yes";
    let health = json!({"disabled": false, "initialDelaySeconds": 1, "periodSeconds": 1});
    let spec = merged(containers(json!([script("game", game)])), json!({"health": health}));
    fs::write(folder.path().join("all.json"), local_fleet("arena", 1, spec).to_string()).unwrap();
    let mut command = program("muster");
    command.args(["local", "all.json", "--http-port=0", &format!("--admin-port={port}")]);
    command.current_dir(&folder).stdout(Stdio::piped());
    let _muster = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();

    let status = async || run(program("muster").args(["status", &format!("--local={port}")])).await;
    until("the match", async || status().await.stdout.contains("1 Allocated")).await;
    // Its health would fail after 4 s.
    let began = std::time::Instant::now();
    while began.elapsed().as_secs() < 6 {
        let status = status().await.ok();
        assert!(status.contains("1 Allocated") && !status.contains("Unhealthy"), "{status}");
        sleep_ms(250).await;
    }
}

#[tokio::test]
async fn a_port_variable_that_will_not_do_what_it_seems_to_is_warned_of() {
    let game = json!({"name": "game", "command": ["sh", "-c", "sleep 600", "$(MUSTER_PORT_GAME)"]});
    let ports = ["a-b", "a_b"].map(|name| json!({"name": name, "containerPort": 1}));
    let spec = merged(containers(json!([game])), json!({"ports": ports}));
    let command = "--command=arena=game $(MUSTER_PORT_A_B) $(MUSTER_PORT_QUERY)";
    let local = Local::start(&[local_fleet("arena", 0, spec)], &[command]).await;
    let checked = run(program("muster").arg("check").arg(local.file())).await.ok();
    for note in [
        "spec.template.spec: $(MUSTER_PORT_GAME) is not one of its ports",
        "spec.template.spec: two ports' names give MUSTER_PORT_A_B",
    ] {
        assert_has(&checked, note);
        local.until_log(note).await;
    }
    local.until_log("arena: $(MUSTER_PORT_QUERY) is not one of its ports").await;
    assert_eq!(local.process.log().matches("is not one of its ports").count(), 2);
}
