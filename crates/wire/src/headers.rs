//! What muster adds to a request or a reply travels in headers, which gRPC calls metadata.

use std::{fmt, time::Duration};

use muster_model::{KeyPhase, Problem, RequestPriority, rule::Requests};
use muster_selection::Handling;

pub const LATENCIES: &str = "muster-latencies";

/// Of a reply: it repeats an earlier grant to the same key.
pub const REPLAYED: &str = "muster-replayed";
/// Why a grant is told without the acknowledgement that its rule asks for.
pub const UNACKNOWLEDGED: &str = "muster-unacknowledged";
pub const CLUSTER: &str = "muster-cluster";

/// Of a search over gRPC, which has no query.
pub const LIMIT: &str = "muster-limit";
pub const PAGE_TOKEN: &str = "muster-page-token";

/// Between clusters: the cluster in which a request counts as demand.
pub const SPILLED_FROM: &str = "muster-spilled-from";
/// That of the whole request, when only some of its selectors are sent.
pub const FINGERPRINT: &str = "muster-fingerprint";
/// The refusal is of a key that was released.
pub const KEY_RELEASED: &str = "muster-key-released";
/// The refusal is muster's own, and not that of a proxy in front of it.
pub const REFUSED_HERE: &str = "muster-refused";

/// The `Prefer` header.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Preferences {
    /// In whole seconds.
    pub wait: Option<Duration>,
    pub handling: Option<Handling>,
    pub priority: Option<RequestPriority>,
    /// The state that a lookup's caller knows of.
    pub seen: Option<KeyPhase>,
    /// In milliseconds.
    pub max_latency: Option<u32>,
    pub good_latency: Option<u32>,
    /// Between clusters: a miss is not demand.
    pub is_quiet: bool,
}

impl Preferences {
    /// As RFC 7240 asks, preferences that are not muster's are ignored.
    pub fn read<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, Problem> {
        let mut found = Self::default();
        for line in lines {
            for item in String::from_utf8_lossy(line).to_lowercase().split([',', ';']) {
                let (name, value) = item.split_once('=').unwrap_or((item, ""));
                let wrong = |rule| {
                    Problem::new("Prefer", format!("{} {rule}", Problem::quote(item.trim())))
                };
                found.set(name.trim(), value.trim().trim_matches('"')).map_err(wrong)?;
            }
        }
        Ok(found)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let millis = || value.parse().map(Some).map_err(|_| "must give whole milliseconds");
        match name {
            "wait" => {
                let seconds = value.parse().ok().filter(|n| *n <= Requests::LONGEST_WAIT.as_secs());
                let seconds =
                    seconds.ok_or("must give whole seconds from 0 to 600, as in wait=30")?;
                self.wait = Some(Duration::from_secs(seconds));
            }
            "handling" => self.handling = Some(value.parse()?),
            "priority" => self.priority = Some(value.parse()?),
            "seen" => {
                let phase =
                    KeyPhase::ALL.into_iter().find(|one| one.name().eq_ignore_ascii_case(value));
                self.seen = Some(phase.ok_or("must be Waiting, Allocated or Ended")?);
            }
            "max-latency" => self.max_latency = millis()?,
            "good-latency" => self.good_latency = millis()?,
            "demand" => self.is_quiet = value == "none",
            _ => {}
        }
        Ok(())
    }
}

/// The default handling is left to the allocator.
impl fmt::Display for Preferences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = [
            self.handling
                .filter(|h| *h != Handling::Seats)
                .map(|h| format!("handling={h:?}").to_lowercase()),
            self.wait.map(|wait| format!("wait={}", wait.as_secs())),
            self.priority.map(|p| format!("priority={p}")),
            self.seen.map(|phase| format!("seen={phase}")),
            self.max_latency.map(|millis| format!("max-latency={millis}")),
            self.good_latency.map(|millis| format!("good-latency={millis}")),
            self.is_quiet.then(|| "demand=none".into()),
        ];
        f.write_str(&Vec::from_iter(items.into_iter().flatten()).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &[&str]) -> Result<Preferences, Problem> {
        Preferences::read(lines.iter().map(|line| line.as_bytes()))
    }

    #[test]
    fn preferences_are_read_however_they_are_laid_out() {
        let layouts: [&[&str]; 3] = [
            &["wait=30, handling=strict, priority=7,seen=waiting"],
            &["respond-async", "Wait = \"30\"", "handling=Strict", "priority=7; seen=Waiting"],
            &["handling=strict; wait=30; priority=7; seen=WAITING"],
        ];
        for layout in layouts {
            assert_eq!(
                read(layout).unwrap().to_string(),
                "handling=strict, wait=30, priority=7, seen=Waiting"
            );
        }
    }

    #[test]
    fn a_preference_of_ours_with_a_bad_value_is_refused() {
        for bad in [
            "wait",
            "wait=30s",
            "wait=-1",
            "wait=601",
            "handling=strcit",
            "priority=10",
            "max-latency=1.5s",
        ] {
            assert!(read(&[bad]).unwrap_err().message.contains(bad));
        }
    }
}
