//! A GameServer's pod, with only what says why it is not running its game.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Meta, Text, or_default};

/// Agones names the game's container in this annotation.
const GAME_CONTAINER: &str = "agones.dev/container";
/// The kubelet's reasons for a container that waits for its image in vain.
const NO_IMAGE: [&str; 7] = [
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub enum Pod {
    /// With the scheduler's words.
    NoNode(Text),
    NoImage {
        image: Text,
        why: Text,
    },
    Exited(Exit),
    /// With the words of the API server or the kubelet.
    Refused(Text),
    /// With the kubelet's words, if it has any.
    Waiting(Text),
    Running,
}

/// The last end of the game's container, or of an init container that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    /// `None` is the game's.
    pub container: Option<Text>,
    pub code: i32,
    /// Such as `OOMKilled`. It is empty for a plain exit.
    pub why: Text,
    pub time: Option<Timestamp>,
    pub restarts: u32,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    reason: Text,
    message: Text,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    image: Text,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<Detail>,
    waiting: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: Text,
    message: Text,
    exit_code: i32,
    finished_at: Option<Timestamp>,
}

impl Detail {
    fn words(&self) -> Text {
        let is_plain = |part: &&str| ["", "Error", "Completed"].contains(part);
        let parts = [&*self.reason, self.message.trim()].into_iter().filter(|p| !is_plain(p));
        Vec::from_iter(parts).join(": ").into()
    }
}

impl Container {
    fn exit(&self, is_game: bool) -> Option<Exit> {
        let end = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())?;
        Some(Exit {
            container: (!is_game).then(|| self.name.clone()),
            code: end.exit_code,
            why: end.words(),
            time: end.finished_at,
            restarts: self.restart_count,
        })
    }
}

impl From<Stored> for Pod {
    fn from(Stored { metadata, status }: Stored) -> Self {
        let Status {
            reason,
            message,
            conditions,
            init_container_statuses: inits,
            container_statuses: mains,
        } = status;
        // The kubelet gives a whole pod a reason only when it turns it away or evicts it.
        if !reason.is_empty()
            && reason != "Evicted"
            && mains.iter().all(|one| one.state.running.is_none())
        {
            return Self::Refused(Detail { reason, message, ..Detail::default() }.words());
        }
        if let Some(refusal) =
            conditions.into_iter().find(|one| one.kind == "PodScheduled" && one.status == "False")
        {
            return Self::NoNode(refusal.message);
        }
        let waiting = || {
            inits.iter().chain(&mains).filter_map(|one| Some((one, one.state.waiting.as_ref()?)))
        };
        if let Some((container, why)) = waiting().find(|(_, why)| NO_IMAGE.contains(&&*why.reason))
        {
            return Self::NoImage { image: container.image.clone(), why: why.words() };
        }
        let name = metadata.annotations.get(GAME_CONTAINER);
        let game = mains.iter().find(|one| name.is_none_or(|name| one.name == *name));
        let stopped = inits.iter().filter(|one| one.state.running.is_none());
        let failed_init = stopped.filter_map(|one| one.exit(false)).find(|exit| exit.code != 0);
        if let Some(exit) = game.and_then(|game| game.exit(true)).or(failed_init) {
            return Self::Exited(exit);
        }
        if game.is_some_and(|game| game.state.running.is_some()) {
            return Self::Running;
        }
        let telling = waiting().min_by_key(|(_, why)| why.message.is_empty());
        Self::Waiting(telling.map(|(_, why)| why.words()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(sidecar: Value, game: Value) -> Pod {
        let metadata = json!({"annotations": {GAME_CONTAINER: "game"}});
        let logger = json!({"name": "logger", "state": {"running": {}}});
        let status = json!({
            "initContainerStatuses": [{"name": "sdk", "image": "sdk:1", "state": sidecar}],
            "containerStatuses": [logger, {"name": "game", "image": "game:1", "state": game}],
        });
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn a_pod_that_its_node_turned_away_is_not_the_games_fault() {
        let game = json!({"name": "game", "state": {"terminated": {"exitCode": 137}}});
        let status = json!({"reason": "OutOfpods", "message": "Pod was rejected", "containerStatuses": [game]});
        let pod: Pod = serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
        assert_eq!(pod, Pod::Refused("OutOfpods: Pod was rejected".into()));
    }

    #[test]
    fn the_container_that_holds_the_pod_up_is_the_one_that_is_blamed() {
        let waits = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
        let ended = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason}});
        let (runs, behind) = (json!({"running": {}}), waits("PodInitializing", ""));
        assert_eq!(read(runs.clone(), runs.clone()), Pod::Running);
        assert_eq!(
            read(waits("ErrImagePull", "denied"), behind.clone()),
            Pod::NoImage { image: "sdk:1".into(), why: "ErrImagePull: denied".into() }
        );
        assert_eq!(
            read(runs, waits("CreateContainerConfigError", "no secret")),
            Pod::Waiting("CreateContainerConfigError: no secret".into())
        );
        let exit =
            Exit { container: None, code: 137, why: "OOMKilled".into(), time: None, restarts: 0 };
        assert_eq!(read(ended(143, "Error"), ended(137, "OOMKilled")), Pod::Exited(exit.clone()));
        let of_init = Exit { container: Some("sdk".into()), code: 1, why: "".into(), ..exit };
        assert_eq!(read(ended(1, "Error"), behind), Pod::Exited(of_init));
    }
}
