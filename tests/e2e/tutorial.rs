//! The commands of the tutorial and of the guides print what their pages say that they print.

use std::{fs, path::PathBuf};

use muster_tests::*;

/// Each block of commands, with the lines that are shown under it.
fn steps(page: &str) -> Vec<(&str, &str)> {
    let step = |rest| {
        let (commands, after) = str::split_once(rest, "```\n").unwrap();
        let shown = after.strip_prefix("```\n").and_then(|shown| shown.split("```").next());
        (commands, shown.unwrap_or_default())
    };
    page.split("```sh\n").skip(1).map(step).collect()
}

fn has_lines(output: &str, shown: &str) -> bool {
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    shown.lines().map(words).all(|wanted| {
        output.lines().map(words).any(|line| match wanted.split_once('…') {
            Some((start, end)) => line.starts_with(start) && line.ends_with(end),
            None => line == wanted,
        })
    })
}

/// The first block starts muster, and the others run in `folder`. The page shows each of `manifests` whole.
async fn follow(page: &str, folder: &str, manifests: &[&str]) {
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap();
    let page = read(&format!("docs/{page}.md"));
    manifests.iter().for_each(|file| assert_has(&page, &read(&format!("examples/{file}.yaml"))));
    let (steps, home) = (steps(&page), tempfile::TempDir::new().unwrap());
    std::os::unix::fs::symlink(root().join("examples"), home.path().join("examples")).unwrap();
    let muster = PathBuf::from(program("muster").get_program());
    let path = format!("{}:{}", muster.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let shell = |commands: &str, within: &str| {
        let mut shell = program("sh");
        shell.args(["-ec", commands]).env("PATH", &path).current_dir(home.path().join(within));
        shell
    };
    let start =
        steps[0].0.replace("muster local", "URL=http://127.0.0.1:$HTTP_PORT exec muster local");
    let local = Service::start(&mut shell(&start, ""), "default").await;

    assert!(steps.len() > 3);
    for (commands, shown) in &steps[1..] {
        let ran = async || {
            let mut shell = shell(commands, folder);
            run(shell.env("URL", local.url()).env("LOCAL", local.admin_port.to_string())).await
        };
        // These only look, at something that takes a moment.
        if *commands == "muster status\n" || commands.starts_with("python3 browser.py where") {
            until(shown, async || has_lines(&ran().await.stdout, shown)).await;
        } else {
            let output = ran().await.ok();
            assert!(has_lines(&output, shown), "{commands}printed {output}");
        }
    }
}

#[tokio::test]
async fn a_newcomer_seats_a_party_and_rolls_out_a_build() {
    follow("tutorial", "dice", &[]).await;
}

#[tokio::test]
async fn a_session_game_serves_two_client_versions() {
    follow("session-game", "game", &["session/arena", "session/next-version"]).await;
}

#[tokio::test]
async fn hubs_seat_parties_and_friends_and_move_them_off_a_draining_node() {
    follow("hubs", "game", &["hub/hub"]).await;
}

#[tokio::test]
async fn fixed_machines_overflow_to_the_cloud() {
    follow("cheap-capacity", "game", &["overflow/arena"]).await;
}
