//! Runs one request's trip: makes its calls, and keeps what they brought.

use std::{
    future::{pending, poll_fn},
    sync::Arc,
    task::Poll,
    time::Instant,
};

use futures_util::{FutureExt, future::BoxFuture};
use muster_desk::KeyStatus;
use muster_model::{EndReason, SPILLED_FROM, Text};
use muster_placement::{
    Ask, Cluster, Effect, Event, KeyThere, Plan, Record, Said, StopId, Takes, Trip, Verdict, route,
};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::{Clusters, destination::Destination, leftovers, memory, metrics, refusal};
use crate::{
    call::{Call, Granted, LookedUp, Placed},
    keys::Key,
    outcome::Failure,
    spans::Span,
};

struct TripRunner<'a> {
    clusters: &'a Arc<Clusters>,
    span: &'a Span,
    /// It has a key: the caller's, or one made for it.
    call: Arc<Call>,
    has_own_key: bool,
    key: u64,
    /// The connection to Redis on which its record was last read.
    recalled_on: Option<u64>,
    started: Instant,
    trip: Trip,
    destinations: Vec<Destination>,
    /// What each cluster last gave or showed.
    answers: Vec<Option<Result<Granted, Failure>>>,
    calls: Vec<(Line, BoxFuture<'static, News>)>,
}

/// At most one call is under way on each.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Redis,
    Ask(StopId),
    Find(StopId),
    Room(StopId),
}

type News = (Event, Option<Result<Granted, Failure>>);

impl Clusters {
    pub async fn allocate(
        self: &Arc<Self>,
        call: &Call,
        closed: &CancellationToken,
    ) -> Result<Granted, Failure> {
        let clusters = self.clusters_for(call)?;
        let mut runner = TripRunner::new(self, call, &clusters);
        let (mut event, mut is_closed, mut waiting) = (Event::Start, false, None);
        let verdict = 'trip: loop {
            for effect in runner.trip.step(event, Instant::now()) {
                let waits = matches!(
                    effect,
                    Effect::AwaitRoom { .. } | Effect::Ask(Ask { wait_until: Some(_), .. })
                );
                if waits && waiting.is_none() {
                    let full = |_| {
                        Failure::Unavailable(
                            "overloaded: too many requests are already waiting".into(),
                        )
                    };
                    waiting = Some(self.waiters.try_acquire().map_err(full)?);
                }
                if let Some(verdict) = runner.carry_out(effect) {
                    break 'trip verdict;
                }
            }
            let tick = runner.trip.next_tick();
            let tick = async {
                if let Some(at) = tick { sleep_until(at.into()).await } else { pending().await }
            };
            event = tokio::select! {
                event = runner.next_event() => event,
                () = tick => Event::Tick,
                () = closed.cancelled(), if !is_closed && waiting.is_some() => Event::Close,
            };
            is_closed |= event == Event::Close;
        };
        match runner.answer(verdict, &clusters) {
            Err(Failure::NoServer(_)) if is_closed => Err(Failure::Elsewhere),
            answer => answer,
        }
    }
}

impl<'a> TripRunner<'a> {
    fn new(clusters: &'a Arc<Clusters>, given: &'a Call, all: &[Cluster]) -> Self {
        let has_own_key = given.key.is_some() && !given.is_dry_run;
        let mut call = given.copy(Span::default());
        call.key.get_or_insert_with(|| Key::new(uuid::Uuid::new_v4().to_string().into(), &[]));
        let (key, request, started) = (memory::hash_of(&call), &call.request, Instant::now());
        let latencies = call.multi_cluster.as_ref().and_then(|asked| asked.latencies.as_ref());
        let may_rejoin = request.selectors.iter().any(|selector| request.is_rejoin(selector));
        let mut stops = route(all, latencies, may_rejoin, key);
        let destinations =
            Vec::from_iter(stops.iter().map(|stop| clusters.destination(&stop.cluster)));
        for (stop, destination) in
            stops.iter_mut().zip(&destinations).filter(|(stop, _)| stop.takes == Takes::Matches)
        {
            stop.known_full = clusters.rooms.known_full(destination, &call);
        }
        let wait_until = call.wait_until.filter(|_| !call.is_dry_run);
        let plan =
            Plan { stops, has_key: has_own_key, remembered: clusters.memory.get(key), wait_until };
        let (trip, answers, calls) = (Trip::new(plan, started), vec![None; all.len()], Vec::new());
        Self {
            clusters,
            span: &given.span,
            call: Arc::new(call),
            has_own_key,
            key,
            recalled_on: None,
            started,
            trip,
            destinations,
            answers,
            calls,
        }
    }

    async fn next_event(&mut self) -> Event {
        let (line, (event, answer)) = poll_fn(|context| {
            let mut polled = self
                .calls
                .iter_mut()
                .map(|(line, call)| call.poll_unpin(context).map(|news| (*line, news)));
            polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await;
        self.calls.retain(|(other, _)| *other != line);
        if let (Line::Ask(stop) | Line::Find(stop), Some(answer)) = (line, answer) {
            self.answers[stop] = Some(answer);
        }
        if let Event::Answered { stop, said: Said::Miss(miss), .. } = event
            && self.trip.stops()[stop].takes == Takes::Matches
        {
            self.clusters.rooms.note_miss(&self.destinations[stop], &self.call, miss);
        }
        event
    }

    fn start(&mut self, line: Line, call: impl Future<Output = News> + Send + 'static) {
        self.calls.retain(|(other, _)| *other != line);
        self.calls.push((line, call.boxed()));
    }

    fn carry_out(&mut self, effect: Effect) -> Option<Verdict> {
        let call = Call { wait_until: None, ..self.call.copy(Span::default()) };
        match effect {
            Effect::Recall => self.record(None),
            Effect::Record { stop, replacing } => {
                self.record(Some((replacing, self.name(stop).clone())))
            }
            Effect::Find { stop, is_expected } => {
                let call =
                    Call { wait_until: (!is_expected).then(Instant::now), seen: None, ..call };
                // What is found after its own ask is that ask's grant.
                let (destination, is_replay) =
                    (self.destinations[stop].clone(), self.trip.said(stop).is_none());
                self.start(Line::Find(stop), async move {
                    let (found, answer) = finding(destination.look_up(call).await, is_replay);
                    (Event::Found(stop, found), answer)
                });
            }
            Effect::Ask(ask) => self.ask(ask, call),
            Effect::AwaitRoom { stop, known, wants_room } => {
                let (rooms, destination) =
                    (self.clusters.rooms.clone(), self.destinations[stop].clone());
                let waited =
                    rooms.wait(destination, self.call.clone(), self.started, known, wants_room);
                self.start(
                    Line::Room(stop),
                    waited.map(move |miss| (Event::Room(stop, miss), None)),
                );
            }
            Effect::CancelAsk(stop) => self.calls.retain(|(line, _)| *line != Line::Ask(stop)),
            Effect::CountDemand(stop) => {
                let destination = self.destinations[stop].clone();
                tokio::spawn(async move { destination.room(call).await });
            }
            Effect::Done(verdict) => return Some(verdict),
        }
        None
    }

    fn record(&mut self, change: Option<(Record, Text)>) {
        let (redis, key) = (self.clusters.redis.clone(), self.key);
        let connection = redis.as_ref().map(|redis| redis.connections_made());
        let is_same = std::mem::replace(&mut self.recalled_on, connection) == connection;
        let record = async move { redis?.record(key, change.filter(|_| is_same)).await };
        self.start(Line::Redis, record.map(|record| (Event::OnRecord(record), None)));
    }

    fn ask(
        &mut self,
        Ask { stop, wait_until, counts_miss, spilled_from, is_rejoin_only }: Ask,
        mut call: Call,
    ) {
        call.notes.extend(
            spilled_from.map(|from| (Text::new_static(SPILLED_FROM), self.name(from).clone())),
        );
        let call = Call {
            wait_until,
            counts_miss: counts_miss && call.counts_miss,
            span: self.span.call("cluster"),
            ..call
        };
        call.span.note("muster.cluster", self.name(stop));
        let destination = self.destinations[stop].clone();
        self.start(Line::Ask(stop), async move {
            let (mut visit, mut is_unsure) =
                (metrics::TimedCall::start(&destination.policy), false);
            let answer = destination.allocate(call, is_rejoin_only, &mut is_unsure).await;
            visit.end(&answer);
            let said = answer.as_ref().map_or_else(refusal::said, |_| Said::Granted);
            (Event::Answered { stop, said, is_unsure }, Some(answer))
        });
    }

    fn name(&self, stop: StopId) -> &Text {
        self.trip.stops()[stop].cluster.name()
    }

    fn answer(&mut self, verdict: Verdict, all: &[Cluster]) -> Result<Granted, Failure> {
        let failure = |stop: StopId| self.answers[stop].as_ref()?.as_ref().err();
        let summary = |stops: &mut dyn Iterator<Item = StopId>| {
            let failures =
                Vec::from_iter(stops.filter_map(|stop| Some((self.name(stop), failure(stop)?))));
            refusal::summarise(
                &failures,
                all,
                self.call.multi_cluster.as_ref().and_then(|asked| asked.latencies.as_ref()),
            )
        };
        match verdict {
            Verdict::Granted(stop) => self.granted(stop),
            Verdict::Refused => {
                Err(summary(&mut (0..all.len()).filter(|stop| self.trip.said(*stop).is_some())))
            }
            Verdict::Failed(stop) => Err(match failure(stop) {
                Some(invalid @ Failure::Invalid(_)) => invalid.clone(),
                _ => summary(&mut [stop].into_iter()),
            }),
            Verdict::Released => Err(Failure::Released),
            Verdict::Raced => Err(Failure::Contention(
                "another call with this Idempotency-Key was served first".into(),
            )),
            Verdict::Disputed(one, other) => {
                Err(refusal::disputed(self.name(one), self.name(other)))
            }
        }
    }

    fn granted(&mut self, stop: StopId) -> Result<Granted, Failure> {
        let lost = || Err(Failure::InDoubt("its answer was lost".into()));
        let granted = self.answers[stop].take().unwrap_or_else(lost)?;
        let (stops, cluster) = (self.trip.stops(), self.name(stop).clone());
        if self.has_own_key {
            self.clusters.memory.set(self.key, cluster.clone());
        }
        let is_new = !granted.is_replay && stops[stop].takes == Takes::Matches;
        let wanted = self.trip.wanted().filter(|wanted| is_new && *wanted != stop);
        let spill_reason = wanted.map(|wanted| {
            let failure = self.answers[wanted].as_ref().and_then(|answer| answer.as_ref().err());
            metrics::spill(&self.destinations[wanted].policy, &cluster, failure)
        });
        let ping = stops[stop].ping.map(|ping| ping.worst);
        ping.filter(|_| is_new)
            .into_iter()
            .for_each(|ping| metrics::ping(&self.destinations[stop].policy, ping));
        let placed = Placed {
            cluster,
            ping,
            spill_reason,
            wanted: wanted.map(|wanted| self.name(wanted).clone()),
        };
        Ok(Granted { placed: Some(Box::new(placed)), ..granted })
    }
}

/// However it ends, and even if its caller has left.
impl Drop for TripRunner<'_> {
    fn drop(&mut self) {
        self.calls.clear();
        for (stop, doubt) in self.trip.leftovers().filter(|_| !self.call.is_dry_run) {
            match self.has_own_key {
                true => leftovers::leave(&self.destinations[stop], doubt, &self.call),
                false => {
                    leftovers::clean_up(self.destinations[stop].clone(), doubt, self.call.clone())
                }
            }
        }
    }
}

fn finding(
    found: Result<Option<LookedUp>, Failure>,
    is_replay: bool,
) -> (KeyThere, Option<Result<Granted, Failure>>) {
    let LookedUp { status, source, .. } = match found {
        Ok(Some(found)) => found,
        Ok(None) => return (KeyThere::Unsupported, None),
        Err(invalid @ Failure::Invalid(_)) => return (KeyThere::Invalid, Some(Err(invalid))),
        Err(failure) => return (KeyThere::Unreached, Some(Err(failure))),
    };
    match status {
        KeyStatus::Allocated(server) => {
            let fleet = server.fleet().filter(|_| source.is_none()).cloned();
            (
                KeyThere::Allocated,
                Some(Ok(Granted { is_replay, fleet, ..Granted::of(server, source) })),
            )
        }
        KeyStatus::Waiting => (KeyThere::Waiting, None),
        KeyStatus::Ended { reason: EndReason::Released, .. } => (KeyThere::Released, None),
        KeyStatus::Ended { .. } | KeyStatus::Unknown => (KeyThere::Nothing, None),
    }
}
