//! The tutorial's commands print what it says that they print.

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

#[tokio::test]
async fn a_newcomer_seats_a_party_and_rolls_out_a_build() {
    let page = fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    let (steps, folder) = (steps(&page), tempfile::TempDir::new().unwrap());
    std::os::unix::fs::symlink(root().join("examples"), folder.path().join("examples")).unwrap();
    let muster = PathBuf::from(program("muster").get_program());
    let path = format!("{}:{}", muster.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let shell = |commands: &str, within: &str| {
        let mut shell = program("sh");
        shell.args(["-ec", commands]).env("PATH", &path).current_dir(folder.path().join(within));
        shell
    };
    let start = steps[0].0.replace("muster local", "exec muster local");
    let local = Service::start(&mut shell(&start, ""), "default").await;

    assert!(steps.len() > 5);
    for (commands, shown) in &steps[1..] {
        let output = async || {
            let mut shell = shell(commands, "dice");
            shell.env("URL", local.url()).env("LOCAL", local.admin_port.to_string());
            run(&mut shell).await.ok()
        };
        if *commands == "muster status\n" {
            until(shown, async || has_lines(&output().await, shown)).await;
        } else {
            let output = output().await;
            assert!(has_lines(&output, shown), "{commands}printed {output}");
        }
    }
}
