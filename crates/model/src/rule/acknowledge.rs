//! How a game says that it is ready for the players of a grant.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use crate::{Problem, SDK_PREFIX, Server, State, Text, check_annotation_key, schema::cel};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = cel("!has(self.within) || duration(self.within) <= duration('2m')", "within must be at most 2m"))]
pub struct Acknowledge {
    /// The annotation that the game sets to the grant's agones.dev/last-allocated, with or without agones.dev/sdk-.
    #[schemars(
        length(max = 74),
        pattern(r"^(agones\.dev/sdk-)?([-A-Za-z0-9_.]{0,58}[A-Za-z0-9])$")
    )]
    pub annotation: Text,
    /// How long the game has; 10s unless given.
    pub within: Option<Period>,
}

impl Acknowledge {
    /// No longer than a key is sure to last.
    const LONGEST: Duration = Duration::from_secs(120);
    pub const MOST_EXTRA: Duration = Duration::from_secs(20);

    pub fn within(&self) -> Duration {
        self.within.map_or(Duration::from_secs(10), |period| period.0)
    }

    /// How long muster waits. Agones' sidecar holds a game's write for 500 ms, and as long again after a conflict.
    pub fn patience(&self) -> Duration {
        self.within() + Duration::from_secs(1)
    }

    /// How much longer it waits while games seem to need that.
    pub fn extra_patience(&self) -> Duration {
        (self.within() * 3).min(Self::MOST_EXTRA)
    }

    /// Whether the server's match has failed to acknowledge a grant, and has not since.
    pub fn is_silent(&self, server: &Server) -> bool {
        let silent_at = server.silent_at().filter(|_| server.is(State::Allocated));
        silent_at.is_some()
            && server.match_began() <= silent_at
            && self.latest_on(server) < silent_at
    }

    /// The name that the game gives to the SDK.
    pub fn name(&self) -> &str {
        self.annotation.strip_prefix(SDK_PREFIX).unwrap_or(&self.annotation)
    }

    pub fn text_on<'a>(&self, server: &'a Server) -> Option<&'a Text> {
        let is_named = |key: &Text| key.strip_prefix(SDK_PREFIX) == Some(self.name());
        server.meta.annotations.iter().find(|(key, _)| is_named(key)).map(|(_, text)| text)
    }

    /// The time of the latest grant that the game has acknowledged, in milliseconds since 1970.
    pub fn latest_on(&self, server: &Server) -> Option<i64> {
        Some(self.text_on(server)?.trim().parse::<Timestamp>().ok()?.as_millisecond())
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        check_annotation_key(&format!("{SDK_PREFIX}{}", self.name()))
            .map_err(|why| Problem::new("annotation", why))?;
        Problem::unless(self.within() <= Self::LONGEST, "within", "must be at most 2m")
    }
}
