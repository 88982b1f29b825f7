//! Mixed load with keyed retries, while everything around it breaks.
//!
//! `CHAOS_SEED` and `CHAOS_SECONDS` choose another or a longer run. The seed fixes the order of the
//! faults and each caller's choices; how they interleave is up to the machine.

mod audit;

use std::time::{Duration, Instant};

use audit::{Call, Evidence};
use fastrand::Rng;
use futures_util::{StreamExt, future::join_all};
use http::Method;
use muster_tests::*;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};

const SEATS: usize = 8;
const REPLICAS: usize = 3;
const CALLERS: u64 = 8;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Run {
    space: Space,
    ends: Instant,
    /// The port of each replica, which changes when it is restarted.
    ports: Mutex<Vec<u16>>,
    evidence: Mutex<Evidence>,
}

/// Whole servers come from the fleet `solo`, and seats from `shared`.
fn server(fleet: &str, n: u64) -> Value {
    let server = game_server(
        &format!("{fleet}-{n:04}"),
        json!({"lists": {"players": {"capacity": SEATS, "values": []}}}),
    );
    merged(server, json!({"metadata": {"labels": {"agones.dev/fleet": fleet}}}))
}

fn request(key: &str, whole: bool) -> Value {
    let players = json!({"players": {"addValues": [key]}});
    let of = |fleet, state| json!({"matchLabels": {"agones.dev/fleet": fleet}, "gameServerState": state, "lists": {"players": {"minAvailable": 1}}});
    let selectors = if whole {
        vec![of("solo", "Ready")]
    } else {
        vec![of("shared", "Allocated"), of("shared", "Ready")]
    };
    json!({"selectors": selectors, "lists": players})
}

impl Run {
    /// Each key is retried on any replica until it is granted or nothing matches.
    async fn caller(&self, id: u64, mut rng: Rng) {
        let http = http(None);
        for n in (0..).take_while(|_| Instant::now() < self.ends) {
            let (key, whole, began) = (format!("c{id}-{n}"), rng.u8(..4) == 0, Instant::now());
            let body = merged(request(&key, whole), json!({"namespace": self.space.name}));
            let attempt = |replica: usize, patience| {
                let url =
                    format!("http://127.0.0.1:{}/gameserverallocation", self.ports.lock()[replica]);
                Reply::of(
                    http.post(url)
                        .header("idempotency-key", &key)
                        .json(&body)
                        .timeout(Duration::from_millis(patience)),
                )
            };
            let mut told = Vec::new();
            while told.is_empty() {
                assert!(began.elapsed() < Duration::from_secs(90), "{key} was never answered");
                // Some callers give up early, and some ask two replicas at once.
                let attempts = (0..1 + usize::from(rng.u8(..5) == 0))
                    .map(|_| attempt(rng.usize(..REPLICAS), [20, 20_000, 20_000][rng.usize(..3)]));
                let replies = join_all(attempts).await;
                told.extend(
                    replies
                        .iter()
                        .filter(|reply| reply.status == 200)
                        .map(|reply| reply.server().to_owned()),
                );
                if replies.iter().any(|reply| reply.status == 429) {
                    break;
                }
            }
            self.evidence.lock().calls.push(Call { key, whole, told });
            sleep_ms(rng.u64(50..150)).await;
        }
    }

    /// Reserves or shuts down the very servers that allocators are about to pick. They go by name,
    /// so it follows them there, looking further ahead each time that it is too late.
    async fn meddler(&self, fleet: &str, mut rng: Rng) {
        let (mut position, mut stride, mut state) = (2, 1, "Reserved");
        while Instant::now() < self.ends {
            let path = format!("{SERVERS}/{fleet}-{position:04}");
            let (found, server) = self.space.call(Method::GET, &path, None).await;
            let version = &server["metadata"]["resourceVersion"];
            let patch =
                json!({"metadata": {"resourceVersion": version}, "status": {"state": state}});
            if found == 404 {
                return;
            } else if server["status"]["state"] == "Ready"
                && self.space.call(Method::PATCH, &path, Some(patch)).await.0 == 200
            {
                stride = 1;
                state = ["Reserved", "Shutdown"][rng.usize(..2)];
                sleep_ms(rng.u64(300..900)).await;
            } else {
                stride += 1;
            }
            position += stride;
        }
    }

    async fn saboteur(&self, mut rng: Rng, redis: &mut Redis, replicas: &mut [(Relay, Service)]) {
        let mut faults = [0, 1, 2, 3, 0, 3];
        rng.shuffle(&mut faults);
        for fault in faults.into_iter().cycle().take_while(|_| Instant::now() < self.ends) {
            sleep_ms(rng.u64(500..1200)).await;
            let victim = rng.usize(..replicas.len());
            let (relay, allocator) = &mut replicas[victim];
            match fault {
                0 => {
                    allocator.process.kill();
                    *allocator =
                        Service::allocator_via(&self.space, &relay.kubeconfig, &[&redis.flag()])
                            .await;
                    self.ports.lock()[victim] = allocator.port;
                }
                1 => {
                    redis.process.kill();
                    sleep_ms(300).await;
                    *redis = Redis::start_on(redis.port, &[]).await;
                }
                2 => {
                    redis.process.signal(Signal::STOP);
                    sleep_ms(800).await;
                    redis.process.signal(Signal::CONT);
                }
                _ => {
                    relay.freeze_watches(true);
                    sleep_ms(800).await;
                    relay.freeze_watches(false);
                }
            }
        }
    }
}

/// `usual` is what happens to the writes that no fault is drawn for.
async fn chaos(usual: Fault, seconds: u64) -> audit::Findings {
    let (mut rng, space, mut redis) =
        (Rng::with_seed(setting("CHAOS_SEED", 1)), Space::new().await, Redis::start().await);
    let servers = (0..seconds * 20)
        .map(|n| server("solo", n))
        .chain((0..seconds * 12).map(|n| server("shared", n)));
    space.create_all(SERVERS, servers).await;
    let version = space.must(Method::GET, &format!("{SERVERS}?limit=1"), None).await["metadata"]["resourceVersion"].take();
    let history = space.watch(SERVERS, &version).await;
    let history = tokio::spawn(
        history
            .take_while(|server| std::future::ready(server["metadata"]["name"] != "end-0000"))
            .collect(),
    );

    let is_sound = !matches!(usual, Fault::Unconditional);
    let mut replicas: [_; REPLICAS] = if is_sound {
        super::replicas(&space, Some(&redis)).await
    } else {
        super::apart(&space).await
    };
    for (relay, _) in &replicas {
        let mut rng = rng.fork();
        let faults = [
            Fault::CommitThenDrop,
            Fault::CommitThenAnswer(504),
            Fault::Answer(503),
            Fault::DropThenCommit(Duration::from_millis(80)),
        ];
        relay.on_write(move |_| faults.get(rng.usize(..30)).copied().unwrap_or(usual));
    }
    let ports = Mutex::new(replicas.iter().map(|(_, allocator)| allocator.port).collect());
    let run = Run {
        space,
        ends: Instant::now() + Duration::from_secs(seconds),
        ports,
        evidence: Mutex::default(),
    };
    let callers = join_all((0..CALLERS).map(|id| run.caller(id, rng.fork())));
    let (meddler, sabotage) =
        (join_all(["solo", "shared"].map(|fleet| run.meddler(fleet, rng.fork()))), async {
            if is_sound {
                run.saboteur(rng, &mut redis, &mut replicas).await;
            }
        });
    tokio::join!(callers, meddler, sabotage);

    replicas.iter().for_each(|(relay, _)| relay.next_writes([]));
    let evidence = run.evidence.into_inner();
    until("the last duplicates to be taken back", async || {
        let servers = run.space.list(SERVERS).await.into_values().collect();
        let is_writing = replicas.iter().any(|(relay, _)| relay.is_writing());
        !is_sound || !is_writing && audit::audit(&evidence, &servers).violations.is_empty()
    })
    .await;
    run.space.create(SERVERS, server("end", 0)).await;
    let findings = audit::audit(&evidence, &history.await.unwrap());
    println!("{findings}");
    findings
}

#[tokio::test]
async fn nothing_is_granted_twice_lost_or_stranded() {
    let findings = chaos(Fault::None, setting("CHAOS_SECONDS", 15)).await;
    assert_eq!(findings.violations, [""; 0]);
    assert!(findings.granted > 20 && findings.reserved > 0, "too little happened: {findings}");
}

#[tokio::test]
async fn the_audit_fails_when_writes_lose_their_condition() {
    let findings = chaos(Fault::Unconditional, 6).await;
    let harm = ["granted twice", "is missing", "was touched"];
    assert!(
        findings.violations.iter().any(|found| harm.iter().any(|harm| found.contains(harm))),
        "{findings}"
    );
}
