//! Why a Fleet's servers do not start, in an operator's words. Nothing is claimed that was not seen.

use std::time::Duration;

use muster_model::{Cause, Exit, Pod, Server, State, Text, cut, duration::brief};

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub cause: Cause,
    pub words: String,
}

/// What is known of one Fleet's starts.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    pub(crate) crashes: Option<Crashes>,
    /// The pods that were last read, newest first, each with its server as it was then.
    pub(crate) pods: Vec<(Server, Pod)>,
    /// The state of the oldest start, if that is slow for this Fleet.
    pub(crate) slow: Option<State>,
    /// How long the oldest server that has no node has waited, while the scheduler finds none.
    pub no_node_for: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Crashes {
    pub build: Option<Text>,
    pub count: usize,
    pub within: Duration,
    /// How one of them ended, if that is known.
    pub end: Option<(Cause, Text)>,
}

impl Diagnosis {
    pub fn trouble(&self) -> Option<Trouble> {
        let of_pods = || self.pods.iter().find_map(|(server, pod)| Trouble::of(server, pod));
        self.crashes.as_ref().map(Crashes::trouble).or_else(of_pods)
    }

    /// Why the oldest start is slow, if it is.
    pub fn why_slow(&self) -> Option<String> {
        let state = self.slow?;
        let alike = self.pods.iter().find(|(server, _)| server.status.state == state);
        why_stuck(state, alike.map(|(_, pod)| pod))
    }

    /// The server's own pod or else, since few are read, that of one in the same state and build.
    pub fn pod_like(&self, server: &Server) -> Option<&Pod> {
        let alike = self.pods.iter().filter(|(read, _)| {
            read.status.state == server.status.state && read.build() == server.build()
        });
        alike.min_by_key(|(read, _)| read.meta.uid != server.meta.uid).map(|(_, pod)| pod)
    }
}

impl Trouble {
    /// What a pod says of its server's start, if that is failing and not merely slow.
    pub fn of(server: &Server, pod: &Pod) -> Option<Self> {
        let (cause, words) = match pod {
            Pod::NoNode(_) => (Cause::NoNode, describe(pod)),
            Pod::NoImage { .. } => (Cause::ImagePull, describe(pod)),
            Pod::Refused(_) => (Cause::PodRefused, describe(pod)),
            // One restart may be the usual race between a game and its sidecar.
            Pod::Exited(exit @ Exit { restarts: 2.., .. }) => {
                let (build, restarts) = (of_build(server.build()), exit.restarts);
                let words = format!("a server{build} has restarted {restarts} times before Ready");
                (Cause::Crashing, format!("{words}: {}", describe_exit(exit)))
            }
            _ => return None,
        };
        Some(Self { cause, words: cut(words) })
    }
}

impl Crashes {
    fn trouble(&self) -> Trouble {
        let (count, build, within) =
            (self.count, of_build(self.build.as_ref()), brief(self.within));
        let guess = (Cause::Crashing, "the game exits, or fails its health check".into());
        let (cause, end) = self.end.clone().unwrap_or(guess);
        let words =
            format!("at least {count} servers{build} failed at start within {within}: {end}");
        Trouble { cause, words: cut(words) }
    }
}

fn of_build(build: Option<&Text>) -> String {
    build.map(|build| format!(" of build {build}")).unwrap_or_default()
}

fn describe_exit(Exit { container, code, why, .. }: &Exit) -> String {
    let who = container.as_ref().map_or("the game".into(), |name| format!("init container {name}"));
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    format!("{who} ended with exit code {code}{why}")
}

pub(crate) fn describe(pod: &Pod) -> String {
    match pod {
        Pod::NoNode(why) => format!("no node can take the pod: {why}"),
        Pod::NoImage { image, why } => format!("the image {image} cannot be pulled: {why}"),
        Pod::Exited(exit) => describe_exit(exit),
        Pod::Refused(why) => format!("the pod was refused: {why}"),
        Pod::Waiting(why) if why.is_empty() => "the pod has not started its containers".into(),
        Pod::Waiting(why) => format!("the pod has not started the game: {why}"),
        Pod::Running => "the pod is running, but the game never called Ready".into(),
    }
}

/// Why a server stays in `state`, or has ended in it. `pod` is `None` if it has not been read.
pub fn why_stuck(state: State, pod: Option<&Pod>) -> Option<String> {
    let words = match (state, pod) {
        (State::Starting, Some(pod @ Pod::NoNode(_)))
        | (State::Scheduled, Some(pod))
        | (State::Unhealthy, Some(pod @ Pod::Exited(_)))
        | (_, Some(pod @ Pod::Refused(_))) => return Some(cut(describe(pod))),
        (State::PortAllocation | State::Creating, _) => {
            "Agones' controller has not made a pod for it yet"
        }
        (State::Starting, _) => "Agones has not seen its pod get a node",
        (State::Scheduled, None) => {
            "its pod has a node, and it is not Ready; `kubectl describe pod` says whether the game \
             is running"
        }
        (State::RequestReady, _) => {
            "the game has called Ready, and Agones' controller has not confirmed it"
        }
        (State::Error, _) => {
            "servers in Error could not be started: on a cluster the pod was refused, often by a \
             quota or a bad template; `muster local` logs its own cause"
        }
        (State::Unhealthy, _) => "Unhealthy servers crashed or stopped calling Health",
        _ => return None,
    };
    Some(words.into())
}
