//! Allocation on a real API server, beside the floor: one conditional write for each server.
//!
//! Every contender meets the same servers. Writing them back to Ready after a run is that run's
//! floor. `OTHER_ALLOCATORS` adds commands of other Agones-compatible allocators, with `;` between.

mod load;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use http::Method;
use load::{Run, drive};
use muster_tests::*;
use serde_json::{Value, json};

const POOL: usize = 1000;
const SEATS: u32 = 100;
const ROUNDS: usize = 5;
const MANY: usize = 64;

/// What a slow API server adds to each write.
const SLOWER: Duration = Duration::from_millis(50);
const SHARED: &[&str] = &["--share-writes"];

enum Contender {
    Rest { replicas: usize, is_slow: bool },
    Objects,
    Other(String),
}

struct Bench {
    space: Space,
    slow: Relay,
}

pub async fn run() -> Value {
    let space = Cluster::start(&[]).await.space().await;
    let server = |n| {
        let place = json!({"nodeName": format!("node-{}", n / 50)});
        game_server(&format!("g{n:04}"), merged(seats(SEATS), place))
    };
    space.create(FLEETS, fleet("arena", POOL as u32)).await;
    space.create_all(SERVERS, (0..POOL).map(server)).await;
    let slow = Relay::start(&space.cluster).await;
    slow.on_write(|_| Fault::Delay(SLOWER));
    let bench = Bench { space, slow };

    let rest = |replicas, is_slow| Contender::Rest { replicas, is_slow };
    let mut contenders = BTreeMap::from([
        ("one_replica".to_owned(), rest(1, false)),
        ("three_replicas".to_owned(), rest(3, false)),
        ("one_replica_slow_writes".to_owned(), rest(1, true)),
        ("three_replicas_slow_writes".to_owned(), rest(3, true)),
        ("objects".to_owned(), Contender::Objects),
    ]);
    let others = std::env::var("OTHER_ALLOCATORS").unwrap_or_default();
    let others = others.split_terminator(';').map(|command| command.trim().to_owned());
    contenders.extend(others.map(|command| (command.clone(), Contender::Other(command))));

    let mut results = BTreeMap::<&String, Vec<Value>>::new();
    for _ in 0..ROUNDS {
        for (name, contender) in &contenders {
            results.entry(name).or_default().push(bench.round(contender).await);
        }
    }
    json!(results)
}

impl Bench {
    async fn round(&self, contender: &Contender) -> Value {
        let is_slow = matches!(contender, Contender::Rest { is_slow: true, .. });
        let one = self.play(contender, &[], whole(), 1, if is_slow { 20 } else { 200 }).await;
        let one_floor = self.reset(&one, 1, is_slow).await;
        let many = self.play(contender, &[], whole(), MANY, POOL - 100).await;
        let many_floor = self.reset(&many, MANY, is_slow).await;
        for run in [&one, &many] {
            assert_eq!(BTreeSet::from_iter(&run.granted).len(), run.granted.len());
        }

        let mut figures = json!({
        "one_caller": one.beside(&one_floor),
        "many_callers": many.beside(&many_floor),
        });
        for (name, flags) in [("seats", &[][..]), ("shared_seats", SHARED)] {
            let seated = self.play(contender, flags, seat(), MANY, 10_000).await;
            let opened = self.reset(&seated, MANY, false).await.granted.len();
            figures[name] = merged(seated.beside(&many_floor), json!({"servers_opened": opened}));
        }
        if matches!(
            contender,
            Contender::Rest { replicas: 1, is_slow: false } | Contender::Other(_)
        ) {
            figures["with_keys"] = self.with_and_without_keys(contender).await;
            let labels = json!({"agones.dev/fleet": "arena", "build": "none"});
            let unfit = json!({"gameServerSelectors": [{"matchLabels": labels}]});
            figures["misses"] = self.play(contender, &[], unfit, MANY, 30_000).await.figures();
        }
        figures
    }

    /// One caller, who sends a key with every other request.
    async fn with_and_without_keys(&self, contender: &Contender) -> Value {
        let service = self.start(contender, &[]).await.remove(0);
        let (mut all, mut times) = (Run::default(), [Vec::new(), Vec::new()]);
        for n in 0..400 {
            let key = fastrand::u64(..).to_string();
            let headers = [("idempotency-key", key.as_str())];
            let sent = std::time::Instant::now();
            let reply = service.allocate_with(whole(), &headers[..n % 2]).await;
            times[n % 2].push(sent.elapsed());
            all.granted.push(reply.server().to_owned());
        }
        drop(service);
        self.reset(&all, MANY, false).await;
        let [without, with] = times.map(|times| crate::percentiles(times)["p50_ms"].take());
        json!({"p50_ms": with, "without_p50_ms": without})
    }

    /// The contender runs only for this long, so that its watch does not slow the floor.
    async fn play(
        &self,
        contender: &Contender,
        flags: &[&str],
        body: Value,
        callers: usize,
        most: usize,
    ) -> Run {
        let services = self.start(contender, flags).await;
        let is_objects = matches!(contender, Contender::Objects);
        let spec = json!({"selectors": body["gameServerSelectors"], "counters": body["counters"]});
        let object = allocation(spec, json!({}));
        let request = |n: usize| match is_objects {
            true => self.space.request(Method::POST, ALLOCATIONS).json(&object),
            false => services[n % services.len()].request(body.clone(), &[]),
        };
        let before = processor_seconds(&services);
        let mut run = drive(callers, most, request).await;
        run.processor_seconds = processor_seconds(&services) - before;
        if is_objects {
            let services = "/apis/apiregistration.k8s.io/v1/apiservices";
            self.space.delete(services, "v1.allocation.agones.dev").await;
            self.space.delete("/api/v1/namespaces/*/services", "allocation").await;
        }
        run
    }

    async fn start(&self, contender: &Contender, flags: &[&str]) -> Vec<Service> {
        let space = &self.space;
        match contender {
            Contender::Rest { replicas, is_slow } => {
                let kubeconfig = if *is_slow {
                    self.slow.kubeconfig.clone()
                } else {
                    space.cluster.kubeconfig()
                };
                let lease = format!("--lease-name=lease-{}", fastrand::u32(..));
                let flags = [flags, &[&lease]].concat();
                let mut services = Vec::new();
                for _ in 0..*replicas {
                    services.push(Service::allocator_via(space, &kubeconfig, &flags).await);
                }
                services
            }
            Contender::Objects => vec![Aggregated::registered(space, flags).await.allocator],
            Contender::Other(line) => {
                let mut words = line.split_whitespace();
                let kubeconfig = space.cluster.kubeconfig();
                let mut command = Service::command(words.next().unwrap(), space, &kubeconfig);
                let service = Service::start(command.args(words), &space.name).await;
                // Agones' allocator is ready before its cache is.
                sleep_ms(1500).await;
                vec![service]
            }
        }
    }

    /// Checks the stored servers against what the run was granted, and makes them Ready again.
    async fn reset(&self, run: &Run, callers: usize, is_slow: bool) -> Run {
        let mut taken = self.space.list(SERVERS).await;
        taken.retain(|_, server| server["status"]["state"] == "Allocated");
        assert!(run.granted.iter().all(|name| taken.contains_key(name)));
        let taken = Vec::from_iter(taken);
        let request = |n: usize| {
            let (name, server) = &taken[n];
            let metadata = json!({
                "resourceVersion": server["metadata"]["resourceVersion"],
                "annotations": {"agones.dev/last-allocated": null},
            });
            let status = merged(seats(SEATS), json!({"state": "Ready"}));
            let patch = json!({"metadata": metadata, "status": status});
            let url = if is_slow { self.slow.url.clone() } else { self.space.cluster.url() };
            self.space
                .request_via(&url, Method::PATCH, &format!("{SERVERS}/{name}"))
                .body(patch.to_string())
        };
        let floor = load::drive_all(callers, taken.len(), request).await;
        assert_eq!(floor.granted.len(), taken.len());
        floor
    }
}

fn processor_seconds(services: &[Service]) -> f64 {
    services.iter().map(|service| service.process.processor_seconds()).sum()
}
