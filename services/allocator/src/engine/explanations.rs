//! A storm of misses is mostly one request again and again, so an explanation is used again while
//! its Fleets' counts stay the same. New ones look at servers only so often.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, fast::RandomState};
use governor::{DefaultDirectRateLimiter, Quota};
use muster_model::Text;
use muster_selection::{Census, Request};
use parking_lot::Mutex;

use crate::{clients::Scope, outcome::Explanation};

const KEPT_FOR: Duration = Duration::from_millis(500);
const MOST_KEPT: usize = 256;
/// How many servers one explanation looks at, and how many all of them do in a second.
pub(super) const MOST_SERVERS: usize = 2048;
const SERVERS_PER_SECOND: NonZeroU32 = NonZeroU32::new(20_000).unwrap();
/// What a closer look costs beside its servers, in the same unit.
const COST_OF_A_LOOK: usize = 100;

pub(super) struct Explanations {
    hasher: RandomState,
    kept: Mutex<HashMap<u64, Kept>>,
    pace: DefaultDirectRateLimiter,
}

struct Kept {
    since: Instant,
    explanations: Arc<[Explanation]>,
}

/// The Fleets that a request is for, or its namespace alone, each with its counts.
pub(super) type Subjects = Vec<(Option<Text>, Census)>;

impl Default for Explanations {
    fn default() -> Self {
        let pace = DefaultDirectRateLimiter::direct(Quota::per_second(SERVERS_PER_SECOND));
        Self { hasher: RandomState::default(), kept: Mutex::default(), pace }
    }
}

impl Explanations {
    /// Equal for requests that have the same explanation.
    pub fn key(&self, request: &Request, scope: Option<&Scope>, subjects: &Subjects) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        request.hash_shape(&mut hasher);
        (scope, subjects).hash(&mut hasher);
        hasher.finish()
    }

    pub fn may_look_at(&self, census: &Census) -> bool {
        let servers: usize = census.states().map(|(_, count)| count as usize).sum();
        let cost = NonZeroU32::new((servers.min(MOST_SERVERS) + COST_OF_A_LOOK) as u32);
        cost.is_some_and(|cost| matches!(self.pace.check_n(cost), Ok(Ok(()))))
    }

    pub fn get(&self, key: u64) -> Option<Arc<[Explanation]>> {
        let kept = self.kept.lock();
        kept.get(&key)
            .filter(|kept| kept.since.elapsed() < KEPT_FOR)
            .map(|kept| kept.explanations.clone())
    }

    pub fn keep(&self, key: u64, explanations: Arc<[Explanation]>) {
        let mut kept = self.kept.lock();
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert(key, Kept { since: Instant::now(), explanations });
    }
}
