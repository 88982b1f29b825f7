//! A Fleet, without its pod template.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Counter, FLEET_LABEL, List, Map, Meta, Object, Server, ServerSet, State, Status, TallyKind,
    TemplateHash, Text, or_default,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Fleet {
    pub meta: Meta,
    pub replicas: i32,
    /// The field manager that last set `replicas`.
    pub sized_by: Option<Text>,
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
    pub template: Template,
    pub template_hash: TemplateHash,
    pub status: FleetStatus,
}

/// What a new server of the Fleet starts with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Template {
    #[serde(skip)]
    pub labels: Map,
    pub counters: Map<Counter>,
    pub lists: Map<List>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scheduling {
    #[default]
    #[serde(alias = "")]
    Packed,
    Distributed,
}

/// Orders servers by the room left in one counter or list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Priority {
    #[serde(rename = "type")]
    pub kind: TallyKind,
    pub key: Text,
    #[serde(default, deserialize_with = "or_default")]
    pub order: SortOrder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SortOrder {
    #[default]
    #[serde(alias = "")]
    Ascending,
    Descending,
}

impl Priority {
    /// Lesser ranks go first. A server without the key goes last in either order.
    pub fn rank(&self, server: &Server) -> i128 {
        let available = server.tally(self.kind, &self.key).map(|tally| tally.available().into());
        match (available, self.order) {
            (None, _) => i128::MAX,
            (Some(available), SortOrder::Ascending) => available,
            (Some(available), SortOrder::Descending) => -available,
        }
    }
}

/// Sums over a Fleet's live servers, in the form that Agones stores and sends to webhooks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStatus {
    pub replicas: i32,
    pub ready_replicas: i32,
    pub reserved_replicas: i32,
    pub allocated_replicas: i32,
    pub allocations: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub players: Option<Counter>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub counters: Map<Tally>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub lists: Map<Tally>,
}

/// One counter or list, summed over a Fleet. One server's can be as large as 64 bits allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    #[serde(serialize_with = "to_64_bits", deserialize_with = "from_64_bits")]
    pub allocated_count: i128,
    #[serde(serialize_with = "to_64_bits", deserialize_with = "from_64_bits")]
    pub allocated_capacity: i128,
    #[serde(serialize_with = "to_64_bits", deserialize_with = "from_64_bits")]
    pub count: i128,
    #[serde(serialize_with = "to_64_bits", deserialize_with = "from_64_bits")]
    pub capacity: i128,
}

/// Agones' own sums stop there.
fn to_64_bits<S: Serializer>(sum: &i128, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_i64((*sum).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn from_64_bits<'de, D: Deserializer<'de>>(from: D) -> Result<i128, D::Error> {
    i64::deserialize(from).map(i128::from)
}

impl FleetStatus {
    /// The sums of one counter or list; zeros if no server has it.
    pub fn tally(&self, kind: TallyKind, key: &str) -> Tally {
        let sums = match kind {
            TallyKind::Counter => &self.counters,
            TallyKind::List => &self.lists,
        };
        sums.get(key).copied().unwrap_or_default()
    }
}

impl Tally {
    pub fn add(&mut self, counter: Counter, allocated: bool) {
        self.count += i128::from(counter.count);
        self.capacity += i128::from(counter.capacity);
        if allocated {
            self.allocated_count += i128::from(counter.count);
            self.allocated_capacity += i128::from(counter.capacity);
        }
    }
}

impl Fleet {
    /// The label that its new servers have under a key.
    pub fn label(&self, key: &Text) -> Option<&Text> {
        if key == FLEET_LABEL { Some(&self.meta.name) } else { self.template.labels.get(key) }
    }

    /// A server of this Fleet as it will be when it first turns Ready.
    pub fn new_server(&self) -> Server {
        let mut labels = self.template.labels.clone();
        labels.insert(FLEET_LABEL.into(), self.meta.name.clone());
        Server {
            meta: Meta { namespace: self.meta.namespace.clone(), labels, ..Meta::default() },
            status: Status {
                state: State::Ready,
                counters: self.template.counters.clone(),
                lists: self.template.lists.clone(),
                ..Status::default()
            },
            ..Server::default()
        }
    }

    /// The status that the Fleet will show once it has caught up with `servers`.
    pub fn count<'a>(&self, servers: impl IntoIterator<Item = &'a Server>) -> FleetStatus {
        let zero = |key: &Text| (key.clone(), Tally::default());
        let mut status = FleetStatus {
            allocations: self.status.allocations,
            players: self.status.players,
            counters: self.template.counters.keys().map(zero).collect(),
            lists: self.template.lists.keys().map(zero).collect(),
            ..FleetStatus::default()
        };
        for server in servers.into_iter().filter(|server| server.is_live()) {
            let allocated = server.is(State::Allocated);
            status.replicas += 1;
            status.ready_replicas += i32::from(server.is(State::Ready));
            status.reserved_replicas += i32::from(server.is(State::Reserved));
            status.allocated_replicas += i32::from(allocated);
            for (key, counter) in server.status.counters.iter() {
                status.counters.entry(key.clone()).or_default().add(*counter, allocated);
            }
            for (key, list) in server.status.lists.iter() {
                status.lists.entry(key.clone()).or_default().add(list.counter(), allocated);
            }
        }
        status
    }
}

impl ServerSet {
    pub fn is_current(&self, fleet: &Fleet) -> bool {
        self.template == fleet.template_hash
            && self.meta.namespace == fleet.meta.namespace
            && self.meta.labels.get(FLEET_LABEL) == Some(&fleet.meta.name)
    }
}

impl Object for Fleet {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: StoredMeta,
    #[serde(default)]
    spec: StoredSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: FleetStatus,
}

#[derive(Deserialize)]
struct StoredMeta {
    #[serde(flatten)]
    meta: Meta,
    #[serde(default, rename = "managedFields", deserialize_with = "or_default")]
    managers: Vec<Manager>,
}

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: Text,
    time: Option<Timestamp>,
    #[serde(rename = "fieldsV1")]
    fields: serde_json::Value,
}

impl Manager {
    fn owns_size(&self) -> bool {
        self.fields.pointer("/f:spec/f:replicas").is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredSpec {
    replicas: i32,
    scheduling: Scheduling,
    #[serde(deserialize_with = "or_default")]
    priorities: Vec<Priority>,
    template: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredTemplate {
    #[serde(deserialize_with = "or_default")]
    metadata: Meta,
    spec: Template,
}

impl TryFrom<Stored> for Fleet {
    type Error = serde_json::Error;

    fn try_from(Stored { metadata, spec, status }: Stored) -> Result<Self, Self::Error> {
        let StoredMeta { meta, managers } = metadata;
        let owner = managers.into_iter().filter(Manager::owns_size).max_by_key(|owner| owner.time);
        let sized_by = owner.map(|owner| owner.manager);
        let StoredSpec { replicas, scheduling, priorities, template } = spec;
        let template_hash = TemplateHash::of(&template);
        let template: StoredTemplate = or_default(&template)?;
        let template = Template { labels: template.metadata.labels, ..template.spec };
        Ok(Self {
            meta,
            replicas,
            sized_by,
            scheduling,
            priorities,
            template,
            template_hash,
            status,
        })
    }
}
