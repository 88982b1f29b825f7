//! `muster local`, with games that do nothing by themselves: the test makes their SDK calls.

use std::{fs, ops::Deref, path::PathBuf};

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Reply, Service, eventually, merged, program, run, until};

pub struct Local {
    pub service: Service,
    pub folder: TempDir,
}

/// One server's game.
pub struct Game {
    pub name: String,
    pub pid: u32,
    pub sdk_port: u16,
    http: reqwest::Client,
}

/// A container that runs a shell script, after saying how its server can be reached.
pub fn script(name: &str, script: &str) -> Value {
    let script = format!("echo \"started $$$$ $AGONES_SDK_HTTP_PORT\"; {script}");
    json!({"name": name, "command": ["sh", "-c", script]})
}

/// A Fleet with one port and no health checks, whose game only waits. `spec` is merged into its
/// servers'.
pub fn local_fleet(name: &str, replicas: u32, spec: Value) -> Value {
    let pod = json!({"spec": {"containers": [script("game", "exec sleep 600")]}});
    let plain = json!({"container": "game", "ports": [{"name": "game", "containerPort": 7654}], "health": {"disabled": true}, "template": pod});
    merged(
        crate::fleet(name, replicas),
        json!({"spec": {"template": {"spec": merged(plain, spec)}}}),
    )
}

impl Deref for Local {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Local {
    /// With no `objects`, the demo.
    pub async fn start(objects: &[Value], flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = program("muster");
        command.current_dir(&folder).arg("local").args(flags);
        if !objects.is_empty() {
            fs::write(folder.path().join("all.yaml"), yaml(objects)).unwrap();
            command.arg("all.yaml");
        }
        Self { service: Service::start(&mut command, "default").await, folder }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("all.yaml")
    }

    pub fn edit(&self, objects: &[Value]) {
        fs::write(self.file(), yaml(objects)).unwrap();
    }

    pub async fn until_log(&self, part: &str) {
        until(&format!("the log to say {part:?}"), async || self.process.log().contains(part))
            .await;
    }

    /// The address of its page.
    pub fn page(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin_port)
    }

    /// Runs a command of `muster` against it.
    pub async fn muster(&self, line: &str) -> crate::Ran {
        run(program("muster")
            .env("LOCAL", self.page())
            .env("URL", self.url())
            .args(line.split(' ')))
        .await
    }

    /// What `muster status` prints, with each run of spaces as one.
    pub async fn status(&self) -> String {
        let url = format!("--local=http://127.0.0.1:{}", self.admin_port);
        let printed = run(program("muster").args(["status", &url])).await.ok();
        Vec::from_iter(printed.split(' ').filter(|word| !word.is_empty())).join(" ")
    }

    pub async fn until_status(&self, part: &str) {
        until(&format!("the status to say {part:?}"), async || self.status().await.contains(part))
            .await;
    }

    /// The processes that have been started under a label with this start, oldest first.
    pub fn started(&self, prefix: &str) -> Vec<Game> {
        let log = self.process.log();
        let lines = log
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.split_once(" | started "));
        Vec::from_iter(lines.map(|(name, numbers)| {
            let (pid, port) = numbers.split_once(' ').unwrap();
            Game {
                name: name.into(),
                pid: pid.parse().unwrap(),
                sdk_port: port.parse().unwrap(),
                http: self.http.clone(),
            }
        }))
    }

    /// The first `N` of them.
    pub async fn games<const N: usize>(&self, prefix: &str) -> [Game; N] {
        eventually(&format!("{N} games"), async || {
            Vec::from_iter(self.started(prefix).into_iter().take(N)).try_into().ok()
        })
        .await
    }
}

fn yaml(objects: &[Value]) -> String {
    Vec::from_iter(objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()))
        .join("---\n")
}

/// Whether a process exists and is no zombie.
pub async fn is_running(pid: u32) -> bool {
    let state = run(program("ps").args(["-o", "stat=", "-p", &pid.to_string()])).await.stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

impl Game {
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("http://127.0.0.1:{}{path}", self.sdk_port))
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Reply {
        Reply::of(self.request(method, path).json(&body)).await
    }

    pub async fn post(&self, path: &str, body: Value) {
        assert_eq!(self.call(Method::POST, path, body).await.body, json!({}));
    }

    pub async fn ready(&self) {
        self.post("/ready", json!({})).await;
    }

    pub async fn server(&self) -> Value {
        Reply::of(self.request(Method::GET, "/gameserver")).await.body
    }

    pub async fn state(&self) -> Value {
        self.server().await["status"]["state"].take()
    }

    pub async fn until_stopped(&self) {
        until(&format!("{} to stop", self.name), async || !is_running(self.pid).await).await;
    }
}
