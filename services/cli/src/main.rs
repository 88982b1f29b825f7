//! The `muster` program.

mod allocate;
mod check;
mod console;
mod describe;
mod replay;
mod request;
mod search;
mod source;
mod status;
mod table;

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    thread,
    time::Duration,
};

use anyhow::anyhow;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use tokio::runtime::{Builder, Runtime};

/// At thousands of requests a second, the system's allocator takes a sixth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A game server allocator and fleet autoscaler that speaks Agones' protocols.
///
/// With no command, it runs `muster local` with a demo fleet.
#[derive(Parser)]
#[command(
    name = "muster",
    version,
    after_help = "\
Examples:
  muster                         Run a demo fleet
  muster local fleet.yaml        Run your own
  muster allocate --fleet demo   Ask for a server
  muster status --watch          Watch the fleets"
)]
struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the allocator, the autoscaler and game servers on this machine
    #[command(after_help = "\
Examples:
  muster local fleet.yaml autoscaler.yaml
  muster local fleet.yaml --command my-fleet='./game --port $(MUSTER_PORT)'
  muster local fleet.yaml --simulate --nodes 2000
  muster local --mtls")]
    Local(muster_local::Flags),

    /// Ask any Agones-compatible allocator for a server
    #[command(after_help = "\
Examples:
  muster allocate --fleet demo
  muster allocate --fleet demo --seats seats=2 --wait 30s -o json
  muster allocate --fleet arena --list players=ann,bob
  muster allocate allocation.yaml --url https://allocator:443 --grpc \\
    --cacert ca.crt --cert client.crt --key client.key")]
    Allocate(Box<request::Flags>),

    /// Give back what an allocation took; the flags and the key must be that allocation's
    #[command(after_help = "\
Example:
  muster allocate --fleet demo --seats seats=2 --idempotency-key party-7
  muster release --fleet demo --seats seats=2 --idempotency-key party-7")]
    Release(Box<request::Flags>),

    /// Say where an allocation stands, and how its match ended; the flags and the key must be its own
    #[command(after_help = "\
Example:
  muster allocate --fleet demo --idempotency-key match-7
  muster lookup --fleet demo --idempotency-key match-7 --wait 10m")]
    Lookup(Box<request::Flags>),

    /// List the servers that fit, in the order in which they would be granted, and take none
    #[command(after_help = "\
Examples:
  muster search --fleet hub
  muster search --player players=ann
  muster search --fleet hub --list players=bob,cy --limit 10 -o json")]
    Search(Box<search::Flags>),

    /// Show fleets, builds, scalers, and servers that are stuck, old or empty
    #[command(after_help = "\
Examples:
  muster status --watch
  muster status --cluster --namespaces games -o json
  muster status --context eu --context us")]
    Status(status::Flags),

    /// Show one server: its players, who allocated it, its Events, and what its rule will do
    #[command(after_help = "\
Examples:
  muster describe demo-x7k2p
  muster describe games/arena-7xk2p-d9f3q --cluster -o json")]
    Describe(describe::Flags),

    /// Serve the live page for the cluster of the current kubeconfig, read-only
    #[command(after_help = "Example:\n  muster console --cluster --namespaces games")]
    Console(console::Flags),

    /// Check manifests without running them; the exit code is 1 if any has a mistake
    #[command(after_help = "Example:\n  muster check fleet.yaml autoscaler.yaml")]
    Check {
        /// Manifests, or folders of them
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,

        #[command(flatten)]
        lists: muster_serve::flags::ListFlags,
    },

    /// Try scalers on recorded or made-up demand, side by side and in seconds
    #[command(after_help = "\
Examples:
  muster replay buffer.yaml adaptive.yaml --trace players.csv --players-per-server 10 \\
    --start-up 30s --match 10m --plot replay.html
  muster replay adaptive.yaml --surge from=500,to=5000,over=2m --wait 15s -o json")]
    Replay(Box<replay::Flags>),

    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(muster completions bash)")]
    Completions { shell: clap_complete::Shell },

    #[command(hide = true)]
    EchoGame,

    /// Kill what is left of a `muster local` that has ended
    #[command(hide = true)]
    Sweep { run: u64 },
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

fn main() -> ExitCode {
    let default = (env::args_os().len() == 1).then(|| "local".into());
    let Flags { command } = muster_serve::flags::parse_from(env::args_os().chain(default));
    let Err(error) = run(command) else { return ExitCode::SUCCESS };
    complain(format_args!("error: {error}"));
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = || Builder::new_current_thread().enable_all().build();
    let plain = |error| anyhow!("{error}");
    match command {
        Command::Local(flags) => {
            let runtime = local_runtime()?;
            let ended = runtime.block_on(muster_local::run(flags));
            // Output that nobody is reading must not keep the program alive.
            runtime.shutdown_timeout(Duration::from_secs(1));
            ended.map_err(plain)?;
        }
        Command::Sweep { run } => muster_local::sweep(run),
        Command::Allocate(flags) => runtime()?.block_on(allocate::run(*flags))?,
        Command::Release(flags) => runtime()?.block_on(allocate::release(*flags))?,
        Command::Lookup(flags) => runtime()?.block_on(allocate::look_up(*flags))?,
        Command::Search(flags) => runtime()?.block_on(search::run(*flags))?,
        Command::Status(flags) => runtime()?.block_on(status::run(flags))?,
        Command::Describe(flags) => runtime()?.block_on(describe::run(flags))?,
        Command::Console(flags) => runtime()?.block_on(console::run(flags))?,
        Command::Check { files, lists } => check::run(&files, lists)?,
        Command::Replay(flags) => replay::run(&flags)?,
        Command::EchoGame => runtime()?.block_on(muster_local::echo::play()).map_err(plain)?,
        Command::Completions { shell } => {
            // The generator would offer the hidden commands too.
            let (all, mut script) = (Flags::command(), Vec::new());
            let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
            let mut shown =
                clap::Command::new("muster").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
            clap_complete::generate(shell, &mut shown, "muster", &mut script);
            print(String::from_utf8_lossy(&script));
        }
    }
    Ok(())
}

/// Games and callers share the machine, and threads that must take turns on a core cost more than
/// they add. So this takes half the cores.
fn local_runtime() -> io::Result<Runtime> {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

/// Like `eprintln!`, but a reader that has gone changes nothing.
fn complain(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Like `println!`, but a reader that has gone, as `head` does, ends the program quietly.
fn print(text: impl Display) {
    if writeln!(io::stdout(), "{text}").is_err() {
        std::process::exit(141);
    }
}
