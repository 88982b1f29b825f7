//! Benchmarks of the built programs. Each prints a line of JSON.
//!
//! After `cargo build --profile dist`, run
//! `cargo bench --profile dist --bench system -- [NAME]...`, where each NAME is a module below.
//! With none it runs all but `soak`, which takes an hour.

mod allocation;
mod autoscaler;
mod failover;
mod local;
mod memory;
mod page;
mod regions;
mod search;
mod soak;
mod surge;

use std::time::Duration;

use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    if wanted("allocation") {
        println!("{}", json!({"allocation": allocation::run().await}));
    }
    if wanted("page") {
        println!("{}", json!({"page": page::run().await}));
    }
    if wanted("local") {
        println!("{}", json!({"local": local::run().await}));
    }
    if wanted("failover") {
        println!("{}", json!({"failover": failover::run().await}));
    }
    if wanted("regions") {
        println!("{}", json!({"regions": regions::run().await}));
    }
    if wanted("search") {
        println!("{}", json!({"search": search::run().await}));
    }
    if wanted("memory") {
        println!("{}", json!({"memory": memory::run().await}));
    }
    if wanted("surge") {
        println!("{}", json!({"surge": surge::run().await}));
    }
    if chosen.iter().any(|chosen| chosen == "soak") {
        println!("{}", json!({"soak": soak::run().await}));
    }
    if wanted("autoscaler") {
        println!("{}", json!({"autoscaler": autoscaler::run().await}));
    }
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

fn percentiles(mut times: Vec<Duration>) -> Value {
    times.sort();
    let at = |percent: usize| millis(times[(times.len() * percent).div_ceil(100) - 1]);
    json!({"samples": times.len(), "p50_ms": at(50), "p99_ms": at(99), "max_ms": at(100)})
}
