//! Which clusters are full for which kind of request. One open question to a cluster serves all the
//! requests of a kind, and is answered as soon as a server fits.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, fast::RandomState};
use muster_model::RequestPriority;
use muster_placement::{Growth, Miss};
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::sleep};

use super::{destination::Destination, refusal};
use crate::{call::Call, outcome::Failure, spans::Span};

/// The question is asked anew this often, which says whether the cluster can still grow.
const ASK_FOR: Duration = Duration::from_secs(1);
/// After room, for those who were woken to take it; and for a cluster that cannot be asked.
const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_WITHOUT_ANSWER: Duration = Duration::from_millis(500);
const KEPT_UNUSED: Duration = Duration::from_secs(10);
/// Beyond these, only a request that waits opens a question.
const MOST: usize = 256;
const MOST_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Rooms {
    hasher: RandomState,
    questions: Mutex<HashMap<u64, Question>>,
}

struct Question {
    full: Option<Miss>,
    used: Instant,
    /// In the order in which they are woken.
    waiters: BTreeMap<(Reverse<RequestPriority>, Instant, u64), Waiter>,
    sequence: u64,
}

struct Waiter {
    known: Option<Miss>,
    wants_room: bool,
    wake: oneshot::Sender<Option<Miss>>,
}

impl Rooms {
    pub fn known_full(&self, destination: &Destination, call: &Call) -> Option<Miss> {
        let mut questions = self.questions.lock();
        let question = questions
            .get_mut(&self.kind(destination, call))
            .filter(|_| destination.remote.is_some())?;
        question.used = Instant::now();
        question.full
    }

    pub fn note_miss(self: &Arc<Self>, destination: &Destination, call: &Call, miss: Miss) {
        let is_common = call.request.selectors.iter().all(|s| s.wanted_values().next().is_none())
            && call.for_peers().is_ok_and(|message| message.len() <= MOST_BYTES);
        if is_common
            && destination.remote.is_some()
            && miss.growth <= Growth::Capped
            && self.questions.lock().len() < MOST
        {
            self.with_question(destination, call, |question| question.full = Some(miss));
        }
    }

    /// Ends with no miss when the cluster may have room, and with one that is not `known`.
    pub async fn wait(
        self: Arc<Self>,
        destination: Destination,
        call: Arc<Call>,
        since: Instant,
        known: Option<Miss>,
        wants_room: bool,
    ) -> Option<Miss> {
        let (wake, woken) = oneshot::channel();
        self.with_question(&destination, &call, |question| {
            question.sequence += 1;
            let place = (Reverse(call.request.priority), since, question.sequence);
            question.waiters.insert(place, Waiter { known, wants_room, wake });
        });
        woken.await.ok().flatten()
    }

    fn kind(&self, destination: &Destination, call: &Call) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        (&destination.policy.meta.uid, destination.policy.meta.version).hash(&mut hasher);
        call.request.hash_shape(&mut hasher);
        hasher.finish()
    }

    fn with_question(
        self: &Arc<Self>,
        destination: &Destination,
        call: &Call,
        change: impl FnOnce(&mut Question),
    ) {
        let kind = self.kind(destination, call);
        change(self.questions.lock().entry(kind).or_insert_with(|| {
            let call = Call { counts_miss: false, key: None, ..call.copy(Span::default()) };
            tokio::spawn(self.clone().keep_asking(kind, destination.clone(), call));
            Question { full: None, used: Instant::now(), waiters: BTreeMap::new(), sequence: 0 }
        }));
    }

    async fn keep_asking(self: Arc<Self>, kind: u64, destination: Destination, call: Call) {
        // One server may seat many, so while room lasts, twice as many are woken each time.
        let mut woken = 0_usize;
        loop {
            let asked = Instant::now();
            let answer = destination
                .room(Call { wait_until: Some(asked + ASK_FOR), ..call.copy(Span::default()) })
                .await;
            let (full, wake, pause) = match &answer {
                Ok(Some(ready)) => {
                    (None, woken.saturating_mul(2).max(*ready as usize).max(1), PAUSE)
                }
                Ok(None) => (None, usize::MAX, PAUSE_WITHOUT_ANSWER),
                Err(miss @ Failure::NoServer(_)) => {
                    (Some(refusal::miss(miss)), 0, PAUSE.saturating_sub(asked.elapsed()))
                }
                Err(_) => (None, 0, PAUSE_WITHOUT_ANSWER),
            };
            woken = wake;
            if matches!(answer, Ok(None)) {
                sleep(pause).await;
            }
            if !self.tell(kind, full, wake) {
                return;
            }
            if !matches!(answer, Ok(None)) {
                sleep(pause).await;
            }
        }
    }

    /// Returns whether the question is still wanted.
    fn tell(&self, kind: u64, full: Option<Miss>, mut wake: usize) -> bool {
        let mut questions = self.questions.lock();
        let Some(question) = questions.get_mut(&kind) else { return false };
        question.full = full;
        question.waiters.retain(|_, waiter| !waiter.wake.is_closed());
        let has_news = |_: &_, waiter: &mut Waiter| match full {
            Some(_) => waiter.known != full,
            None if waiter.wants_room && wake > 0 => {
                wake -= 1;
                true
            }
            None => false,
        };
        let mut told = 0;
        for (_, waiter) in question.waiters.extract_if(.., has_news) {
            let _ = waiter.wake.send(full);
            told += 1;
        }
        let is_wanted = told > 0
            || !question.waiters.is_empty()
            || (full.is_some() && question.used.elapsed() < KEPT_UNUSED);
        is_wanted || questions.remove(&kind).is_none()
    }
}
