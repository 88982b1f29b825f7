//! How a request can end without a server.

use std::sync::Arc;

use muster_desk::Refusal;
use muster_model::{Cause, Outcome, Problem, cut};
use muster_wire::NO_SERVER;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum Failure {
    #[error("{NO_SERVER}")]
    NoServer(Arc<[Explanation]>),
    #[error("{0}")]
    Invalid(#[from] Problem),
    #[error("the request is larger than the limit of 1 MiB")]
    TooLarge,
    #[error("the message is compressed; send it uncompressed")]
    Compressed,
    #[error("no server holds this Idempotency-Key: it was never granted, or its match has ended")]
    UnknownKey,
    #[error(
        "this allocator does not know this Idempotency-Key: it was never granted, or no replica saw its match end in the last 15 minutes"
    )]
    UnseenKey,
    #[error("this Idempotency-Key was released; a new request needs a new key")]
    Released,
    #[error("{0}")]
    Forbidden(String),
    /// Like `Unavailable`, but for one client alone.
    #[error("{0}")]
    Limited(String),
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}; nothing was allocated, so try again")]
    Contention(String),
    /// Nothing was written, and a retry may work.
    #[error("{0}")]
    Unavailable(String),
    /// It must ask the replica that decides now. A caller hears this only from one that is stopping.
    #[error("this allocator is shutting down; try again")]
    Elsewhere,
    #[error("{0}")]
    Refused(String),
    #[error("a server may or may not have been allocated: {0}")]
    InDoubt(String),
}

/// Why one Fleet had nothing to give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Explanation {
    pub reason: String,
    /// Another cluster may give none, or one that is not known here.
    pub cause: Option<Cause>,
    /// As the caller gets them.
    pub facts: std::collections::BTreeMap<String, String>,
}

impl Explanation {
    pub const DOMAIN: &str = "muster.dev";
    /// gRPC carries them in a header, which many clients cap at 8 KiB.
    pub const MOST: usize = 4;
    /// The facts that say what waiting could bring.
    pub const CAN_GROW: &str = "canGrow";
    pub const START_UP: &str = "startUpSeconds";

    /// A Fleet can, unless it is said that it cannot.
    pub fn can_grow(&self) -> bool {
        self.fact(Self::CAN_GROW).unwrap_or(true)
    }

    pub fn start_up(&self) -> Option<std::time::Duration> {
        self.fact(Self::START_UP).map(std::time::Duration::from_secs)
    }

    fn fact<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.facts.get(name)?.parse().ok()
    }

    fn line(&self) -> String {
        let parts =
            ["cluster", "summary", "hint"].into_iter().filter_map(|key| self.facts.get(key));
        Vec::from_iter(parts.map(String::as_str)).join(": ")
    }
}

impl Failure {
    pub fn explanations(&self) -> &[Explanation] {
        if let Self::NoServer(explanations) = self { explanations } else { &[] }
    }

    /// Whether the caller is told to try again in a second.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Limited(_) | Self::Elsewhere)
    }

    /// Its message or, for a miss, which always has the same one, its explanations.
    pub fn why(&self) -> String {
        let each = self.explanations().iter().map(Explanation::line);
        let causes = Vec::from_iter(each).join("; ");
        cut(if causes.is_empty() { self.to_string() } else { causes })
    }

    pub fn cause(&self) -> Option<Cause> {
        self.explanations().first()?.cause
    }

    /// Whether it is a miss that no wait could change.
    pub fn is_hopeless(&self) -> bool {
        self.cause().is_some()
            && self.explanations().iter().all(|why| why.cause == Some(Cause::TooLarge))
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NoServer(_) => Outcome::NoServer,
            Self::Invalid(_) | Self::TooLarge | Self::Compressed | Self::Released => {
                Outcome::Invalid
            }
            Self::UnknownKey | Self::UnseenKey => Outcome::UnknownKey,
            Self::Forbidden(_) => Outcome::Forbidden,
            Self::Limited(_) => Outcome::Limited,
            Self::Misconfigured(_) => Outcome::Misconfigured,
            Self::Contention(_) => Outcome::Contention,
            Self::Unavailable(_) | Self::Elsewhere => Outcome::Unavailable,
            Self::Refused(_) => Outcome::Refused,
            Self::InDoubt(_) => Outcome::InDoubt,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoServer => Self::NoServer(Arc::default()),
            Refusal::Invalid(problem) => Self::Invalid(problem),
            Refusal::Elsewhere => Self::Elsewhere,
            Refusal::Released => Self::Released,
            Refusal::Unrecorded => Self::Misconfigured(
                "this grant cannot be released, since its server has no record of what it added"
                    .into(),
            ),
            Refusal::Contention(why) => Self::Contention(why),
            Refusal::Unavailable(why) => Self::Unavailable(why),
            Refusal::Refused(why) => Self::Refused(why),
            Refusal::InDoubt(why) => Self::InDoubt(why),
        }
    }
}
