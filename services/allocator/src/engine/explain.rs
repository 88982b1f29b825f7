//! Says why one Fleet, or a namespace, had no server for a request.

use std::{borrow::Borrow, sync::Arc, time::Duration};

use muster_fleet::{Playability, Trouble, why_stuck};
use muster_model::{
    Cause, FLEET_LABEL, Fleet, Name, Problem, Server, State, TallyKind, Text, near, rule::HoldBack,
};
use muster_selection::{Census, Request, Sample, Selector, misfit, too_large};

use crate::outcome::Explanation;

/// What is known of one Fleet that a request names or, if it names none, of its namespace.
pub(super) struct MissFacts<'a> {
    pub request: &'a Request,
    pub name: Option<&'a Text>,
    pub census: Census,
    /// `None` when too many misses are being explained already.
    pub sample: Option<Sample>,
    /// Whether a server fits, but is of a build that its rule has closed.
    pub is_shut_out: bool,
    /// The most playable of the servers that fit.
    pub best: Option<(Playability, Arc<Server>)>,
    pub silent_build: Option<Text>,
    pub has_scaler: bool,
    pub held_back: Option<HoldBack>,
    pub lacks_room_for_a_key: bool,
    /// Whether a new server would fit, and can be had.
    pub can_grow: Option<bool>,
    pub start_up: Option<Duration>,
    /// Why no autoscaler hears of requests, if none does.
    pub unheard: Option<&'static str>,
    /// The Fleets of the namespace that it could be served by.
    pub fleets: Vec<Arc<Fleet>>,
    /// For a Fleet that does not exist, those that the caller may be told of.
    pub other_fleets: Vec<Name>,
    /// The scaler that holds the Fleet at its maximum, and that size.
    pub ceiling: Option<(Text, i32)>,
    /// Why a server that the request names was not granted.
    pub chosen: Option<(Cause, String)>,
    pub trouble: Option<Trouble>,
    /// Why a start is slow, if one is.
    pub slow_start: Option<String>,
}

impl MissFacts<'_> {
    pub fn explain(&self) -> Explanation {
        let (namespace, census) = (&self.request.namespace, &self.census);
        let (cause, finding) = match self.chosen.clone() {
            Some((cause, why))
                if self.request.selectors.iter().all(|one| one.names().next().is_some()) =>
            {
                (cause, Some(why))
            }
            chosen => {
                let (cause, finding) = self.finding();
                (
                    cause,
                    chosen
                        .map(|(_, why)| why)
                        .into_iter()
                        .chain(finding)
                        .reduce(|a, b| format!("{a}; {b}")),
                )
            }
        };
        let failures =
            [State::Error, State::Unhealthy].into_iter().filter(|s| census.count(*s) > 0);
        let troubles = match &self.trouble {
            Some(trouble) => vec![trouble.words.clone()],
            None => {
                let failures = failures.filter_map(|state| why_stuck(state, None));
                self.slow_start.clone().into_iter().chain(failures).collect()
            }
        };
        let hints = Vec::from_iter(finding.into_iter().chain(troubles));
        let subject = match self.name {
            Some(fleet) => format!("fleet {fleet} in namespace {namespace}"),
            None => format!("namespace {namespace}"),
        };
        let mut facts = vec![
            ("namespace".to_owned(), namespace.to_string()),
            ("summary".to_owned(), format!("{subject} has {census}")),
            ("cause".to_owned(), cause.to_string()),
        ];
        facts.extend(self.name.map(|fleet| ("fleet".to_owned(), fleet.to_string())));
        facts.extend(census.states().map(|(state, count)| (state.to_string(), count.to_string())));
        facts.extend(self.can_grow.map(|can| (Explanation::CAN_GROW.to_owned(), can.to_string())));
        let seconds = self.start_up.map(|takes| takes.as_secs_f64().ceil().to_string());
        facts.extend(seconds.map(|seconds| (Explanation::START_UP.to_owned(), seconds)));
        if !hints.is_empty() {
            facts.push(("hint".to_owned(), muster_model::cut(hints.join("; "))));
        }
        let reason = if census.is_empty() { "NO_SERVERS" } else { "NO_MATCH" };
        Explanation {
            reason: reason.to_owned(),
            cause: Some(cause),
            facts: facts.into_iter().collect(),
        }
    }

    /// The cause, and what there is to say of it.
    fn finding(&self) -> (Cause, Option<String>) {
        if let Some(name) = self.name.filter(|_| self.census.is_empty() && self.fleets.is_empty()) {
            return (Cause::NoSuchFleet, Some(self.no_such_fleet(name)));
        }
        if let Some(sample) = &self.sample
            && let Some(why) = why_too_large(self.request, &self.fleets, || sample)
        {
            return (
                Cause::TooLarge,
                Some(format!("no server of the Fleet can hold this request: {why}")),
            );
        }
        if let Some(why) = self.missing_key() {
            return (Cause::NoFit, Some(why));
        }
        if let Some(HoldBack { servers, for_priority }) = self.held_back {
            let why = format!(
                "the Fleet's rule holds back its last {servers} Ready for priority {for_priority}, and this request has {}",
                self.request.priority
            );
            return (Cause::HeldBack, Some(why));
        }
        if let Some((Playability::Dead, server)) = &self.best {
            let (name, node) = (&server.meta.name, &server.status.node_name);
            return (Cause::DeadNode, Some(format!("{name} fits, but its node {node} is dead")));
        }
        if let Some(build) = &self.silent_build {
            let why =
                format!("servers of build {build} turn Ready, and do not acknowledge their grants");
            return (Cause::SilentBuild, Some(why));
        }
        if self.is_shut_out {
            let why =
                "only servers of an old build fit, and the Fleet's rule has builds: CurrentOnly";
            return (Cause::NoFit, Some(why.into()));
        }
        if self.lacks_room_for_a_key {
            let why = "the servers that fit can hold no more Idempotency-Keys until older ones end";
            return (Cause::NoFit, Some(why.into()));
        }
        let has_ready = self.census.count(State::Ready) > 0;
        let wants_ready =
            self.selectors().any(|selector| State::from(selector.state) == State::Ready);
        let silent =
            self.best.as_ref().filter(|(playability, _)| *playability == Playability::Silent);
        let silent =
            silent.map(|(_, hub)| format!("{} fits, but has stopped acknowledging", hub.meta.name));
        let misfit = silent.or_else(|| self.misfit());
        if has_ready || !wants_ready {
            return (Cause::NoFit, misfit);
        }
        let is_starting = self.census.states().any(|(state, _)| state.is_before_ready());
        let (cause, why) = match (&self.trouble, &self.ceiling) {
            (Some(trouble), _) => (trouble.cause, "none is Ready".into()),
            (None, Some(ceiling)) => {
                let (scaler, size) = ceiling;
                (
                    Cause::AtMaximum,
                    format!("the Fleet is at the maximum of its scaler {scaler}, {size} servers"),
                )
            }
            _ if self.slow_start.is_some() => (Cause::SlowStart, "none is Ready".into()),
            _ if is_starting => {
                (Cause::Starting, "none is Ready yet, and more are starting".into())
            }
            _ => (Cause::NoneReady, "none is Ready, and none is starting".into()),
        };
        let is_asleep =
            !self.fleets.is_empty() && self.fleets.iter().all(|fleet| fleet.replicas == 0);
        let why = match self.unheard {
            _ if is_asleep && !self.has_scaler => {
                format!("{why}; the Fleet is at 0, and has no scaler")
            }
            Some(unheard) if is_asleep => {
                format!("{why}; the Fleet is at 0, and no autoscaler hears of requests: {unheard}")
            }
            _ => why,
        };
        (cause, Some(Vec::from_iter(misfit.into_iter().chain([why])).join("; ")))
    }

    fn selectors(&self) -> impl DoubleEndedIterator<Item = &Selector> {
        self.request.selectors.iter().filter(|selector| {
            let mut named = selector.labels.named(FLEET_LABEL).peekable();
            named.peek().is_none() || named.any(|fleet| Some(fleet) == self.name)
        })
    }

    fn no_such_fleet(&self, name: &Text) -> String {
        let is_here = |other: &&Name| other.namespace == self.request.namespace;
        let here = self.other_fleets.iter().filter(is_here).map(|other| other.name.as_str());
        match (self.other_fleets.iter().find(|other| other.name == *name), near(name, here)) {
            (Some(other), _) => {
                format!("there is no such Fleet here; it is in namespace {}", other.namespace)
            }
            (_, Some(near)) => format!("there is no such Fleet; did you mean {near}?"),
            _ => "there is no such Fleet".into(),
        }
    }

    /// A counter or list that the request wants of a Fleet whose servers are made without it.
    fn missing_key(&self) -> Option<String> {
        let Fleet { template, .. } = &**self.fleets.first().filter(|_| self.name.is_some())?;
        let (kind, key) = self.selectors().find_map(|selector| {
            let counter =
                selector.counters.keys().find(|key| !template.counters.contains_key(*key));
            let list = selector.lists.keys().find(|key| !template.lists.contains_key(*key));
            counter.map(|key| (TallyKind::Counter, key)).or(list.map(|key| (TallyKind::List, key)))
        })?;
        let keys = template.counters.keys().chain(template.lists.keys()).map(Text::as_str);
        let advice = near(key, keys)
            .filter(|near| near != key)
            .map(|near| format!("; did you mean {near:?}?"));
        let (key, advice) = (Problem::quote(key), advice.unwrap_or_default());
        Some(format!("the Fleet's template has no {kind} {key}{advice}"))
    }

    /// The last selector is usually the one that asks for least, so it says most.
    fn misfit(&self) -> Option<String> {
        let Sample { servers, is_whole } = self.sample.as_ref()?;
        let is_in = |selector: &Selector, server: &Server| server.is(selector.state.into());
        let selector = self.selectors().rfind(|s| self.census.count(s.state.into()) > 0)?;
        let servers = Vec::from_iter(servers.iter().map(|s| &**s).filter(|s| is_in(selector, s)));
        let (state, looked_at) = (State::from(selector.state), servers.len());
        let count = self.census.count(state);
        let among = if *is_whole { String::new() } else { format!("of {looked_at} looked at, ") };
        Some(format!("{count} {state}, {among}{}", misfit(self.request, selector, servers)?))
    }
}

/// Why no server of any of these Fleets could hold the request, if there are some and none could.
/// A game may raise its own capacity, so a sample of the servers must agree with the templates.
pub(super) fn why_too_large<S: Borrow<Sample>>(
    request: &Request,
    fleets: &[Arc<Fleet>],
    sample: impl FnOnce() -> S,
) -> Option<String> {
    let whys = fleets.iter().map(|fleet| too_large(request, &fleet.new_server()));
    let why = whys.collect::<Option<Vec<_>>>()?.into_iter().next()?;
    sample()
        .borrow()
        .servers
        .iter()
        .all(|server| too_large(request, server).is_some())
        .then_some(why)
}
