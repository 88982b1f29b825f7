//! What the desk asks of the world: calls to the cluster, and news for people.

use std::{sync::Arc, time::Duration};

use muster_cluster::{Error, Event, Kind, Servers};
use muster_desk::{Io, Reply, Stage, StageKind, WriteError, WriteOutcome, WriteReport};
use muster_model::{Acknowledgement, Name, Problem, Server, Text, cut};
use opentelemetry::KeyValue;

use crate::{metrics, spans};

pub(super) struct Outside {
    pub servers: Arc<dyn Servers>,
    pub allocation_events: bool,
}

impl Outside {
    pub async fn call(&self, call: Io) -> Reply {
        match call {
            Io::Write { before, after } => {
                Reply::Written(self.servers.write(&before, &after).await.map_err(write_error))
            }
            Io::Read(name) => match self.servers.read(&name).await {
                Ok(server) => Reply::Read(server.map(Arc::new)),
                Err(_) => Reply::ReadFailed,
            },
        }
    }

    pub fn report(&self, report: &WriteReport) {
        metrics::wrote(report);
        match &report.outcome {
            WriteOutcome::Committed { .. } => self.record_events(report),
            WriteOutcome::Refused(why) | WriteOutcome::InDoubt(why) => {
                let server = report.before.meta.full_name();
                tracing::error!(%server, why = %cut(why), "a write failed");
            }
            _ => {}
        }
    }

    pub fn report_stage(&self, Stage { parent, kind, took }: Stage) {
        let about = |server: Text, outcome: &'static str| {
            vec![
                KeyValue::new("muster.server", server.to_string()),
                KeyValue::new("muster.outcome", outcome),
            ]
        };
        let (name, facts) = match kind {
            StageKind::Wait => ("wait", Vec::new()),
            StageKind::Write { server, outcome, callers } => {
                let mut facts = about(server, metrics::write_outcome(&outcome));
                facts.push(KeyValue::new("muster.callers", callers as i64));
                ("write", facts)
            }
        };
        spans::ended(parent, name, took, facts);
    }

    pub fn report_acknowledgement(
        &self,
        server: &Server,
        outcome: Acknowledgement,
        took: Duration,
    ) {
        metrics::acknowledgement(&server.group(), outcome, took);
        let message = match outcome {
            Acknowledgement::Silent => {
                "the game did not acknowledge a grant in time, so that was taken back"
            }
            Acknowledgement::NeverAcknowledged if !took.is_zero() => {
                "no game of this Fleet has acknowledged a grant, so grants are told at once until one does"
            }
            _ => return,
        };
        tracing::warn!(server = %server.meta.full_name(), node = %server.status.node_name, "{message}");
        let (subject, message) = (server.meta.clone(), message.to_owned());
        self.servers.record(Event {
            kind: Kind::SERVER,
            subject,
            warning: true,
            reason: "NotAcknowledged",
            message,
        });
    }

    pub fn report_lost_reply(&self, server: &Name, why: &str) {
        metrics::lost_reply();
        tracing::warn!(%server, why = %cut(why), "a write's reply was lost");
    }

    fn record_events(&self, WriteReport { before, requests, .. }: &WriteReport) {
        let record = |warning, reason, message| {
            let subject = before.meta.clone();
            self.servers.record(Event { kind: Kind::SERVER, subject, warning, reason, message });
        };
        for request in requests {
            if self.allocation_events {
                record(false, "Allocated", "Allocated".to_owned());
            }
            if let Some((kind, key)) = request.actions.skipped(before).next() {
                let key = Problem::quote(key);
                let why = format!("an allocation's action was skipped: there is no {kind} {key}");
                record(true, "ActionSkipped", why);
            }
        }
    }
}

fn write_error(error: Error) -> WriteError {
    let why = error.to_string();
    match error {
        Error::Conflict => WriteError::Conflict,
        Error::Gone => WriteError::Gone,
        Error::Refused(_) => WriteError::Refused(why),
        Error::Unknown(cause) => WriteError::Unknown(cause),
        Error::Busy { retry_after, .. } => WriteError::Busy { why, retry_after },
        Error::NoResource | Error::Expired | Error::Crowded => {
            WriteError::Busy { why, retry_after: None }
        }
    }
}
