//! What each request asks for.

use clap::{Args, ValueEnum};
use muster_model::{FLEET_LABEL, Problem, Server, State, TallyKind};
use muster_wire::allocation::AllocationRequest;
use serde_json::json;

#[derive(Args, Clone)]
pub struct Workload {
    #[arg(short, long, default_value = "default")]
    pub namespace: String,

    /// The fleet to allocate from
    #[arg(long)]
    pub fleet: String,

    #[arg(long = "workload", value_enum, default_value_t = Kind::Whole)]
    pub kind: Kind,

    /// The counter that holds the seats
    #[arg(long, default_value = "seats")]
    pub counter: String,

    /// Send a new Idempotency-Key with each request
    #[arg(long)]
    pub keys: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// A Ready server each
    Whole,
    /// One seat each, on an Allocated server if any has room
    Seats,
}

impl Workload {
    pub fn request(&self) -> Result<AllocationRequest, Problem> {
        let (fleet, counter) = (json!({FLEET_LABEL: self.fleet}), &self.counter);
        let free = json!({counter: {"minAvailable": 1}});
        let request = muster_wire::request_from_json(match self.kind {
            Kind::Whole => {
                json!({"namespace": self.namespace, "selectors": [{"matchLabels": fleet}]})
            }
            Kind::Seats => json!({
                "namespace": self.namespace,
                "selectors": [
                    {"matchLabels": fleet, "counters": free, "gameServerState": "Allocated"},
                    {"matchLabels": fleet, "counters": free},
                ],
                "counters": {counter: {"action": "Increment", "amount": 1}},
            }),
        })?;
        muster_wire::validate(&request).map(|_| request)
    }

    /// How many of this workload's grants a stored server accounts for.
    pub fn taken(&self, server: &Server) -> i64 {
        match self.kind {
            Kind::Whole => (server.status.state == State::Allocated).into(),
            Kind::Seats => server.tally(TallyKind::Counter, &self.counter).map_or(0, |c| c.count),
        }
    }
}
