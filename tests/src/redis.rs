//! A real redis-server that keeps nothing on disk.

use crate::{Process, free_port, program, run, until};

pub struct Redis {
    pub process: Process,
    pub port: u16,
}

/// Has characters that a URL must escape.
const PASSWORD: &str = "p@ss/word";

impl Redis {
    pub async fn start() -> Self {
        Self::start_on(free_port(), &[]).await
    }

    pub async fn start_on(port: u16, settings: &[&str]) -> Self {
        let mut command = program("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]);
        let process = Process::start(command.args(["--port", &port.to_string()]).args(settings));
        until("Redis", async || process.log().contains("Ready to accept connections")).await;
        Self { process, port }
    }

    /// The flag that points a service here.
    pub fn flag(&self) -> String {
        format!("--redis-url=redis://:p%40ss%2Fword@127.0.0.1:{}", self.port)
    }

    pub async fn call(&self, command: &[&str]) -> String {
        let mut cli = program("redis-cli");
        run(cli.env("REDISCLI_AUTH", PASSWORD).args(["-p", &self.port.to_string()]).args(command))
            .await
            .ok()
    }
}
