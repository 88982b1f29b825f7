//! The rules of Agones' admission webhooks and CRDs that a server on this machine could do
//! without. The others are kept where their fields are read.

use std::{collections::HashSet, fmt::Display, net::IpAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::PodTemplateSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use muster_model::{List, Map, Meta, Problem, Server, check_name, quantity};
use muster_serve::{tls::Pem, yaml::strictly};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{metadata::Metadata, rollout::Step, server::DEV_ADDRESS};

pub const NO_PLAYER_TRACKING: &str = "muster does not support Agones' alpha player tracking; keep \
    players in a list, under `lists`, with the SDK's list calls";
const MOST_TALLIES: usize = 1000;
/// Fields of a pod that are newer than the Kubernetes whose types are built in.
const NEWER: [&str; 5] =
    ["hostnameOverride", "restartPolicyRules", "fileKeyRef", "podCertificate", "workloadRef"];

#[derive(Default)]
pub(crate) struct Review {
    pub notes: Vec<Problem>,
    pub objections: Vec<Problem>,
}

/// A value that may be absent, and the path to it.
struct Field<'a> {
    path: String,
    value: &'a Value,
}

/// `object` has been read already, so what it has is of the right shape.
pub(crate) fn review(object: &Value) -> Review {
    let mut found = Review::default();
    let root = Field { path: String::new(), value: object };
    let spec = root.get("spec");
    match object["kind"].as_str() {
        Some("Fleet") => {
            found.strategy(&spec.get("strategy"));
            found.only(&spec.get("allocationOverflow"), &["labels", "annotations"]);
            spec.get("priorities")
                .items()
                .for_each(|one| found.one_of(&one.get("order"), &["Ascending", "Descending"]));
            found.reads_as::<ObjectMeta>(&spec.get("template").get("metadata"));
            found.server(&spec.get("template"));
        }
        Some("GameServer") => found.server(&root),
        Some("FleetAutoscaler") => found.policy(&spec.get("policy")),
        Some("GameServerAllocationPolicy") => found.connection(&spec.get("connectionInfo")),
        Some("GameServerAllocation") => {
            let (listed, preferred) = (spec.get("selectors"), spec.get("preferred"));
            let selectors = listed.items().chain(preferred.items()).chain([spec.get("required")]);
            selectors.for_each(|selector| found.players(&selector));
        }
        _ => {}
    }
    found
}

impl<'a> Field<'a> {
    fn get(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{key}", self.path), value: &self.value[key] }
    }

    fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(n, value)| Self { path: format!("{}[{n}]", self.path), value })
    }

    fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
    }
}

impl Review {
    /// Objects to a field that is there, unless `holds`.
    fn require(&mut self, field: &Field, holds: bool, rule: impl Display) {
        if !holds && !field.value.is_null() {
            self.objections.push(Problem::new(&field.path, rule));
        }
    }

    fn one_of(&mut self, field: &Field, choices: &[&str]) {
        let is_known = field.value.as_str().is_some_and(|given| choices.contains(&given));
        self.require(field, is_known, format_args!("must be one of {}", choices.join(", ")));
    }

    fn only(&mut self, parent: &Field, known: &[&str]) {
        self.require(
            parent,
            parent.value.is_object(),
            format_args!("must hold {}", known.join(", ")),
        );
        for key in parent.keys() {
            self.require(&parent.get(key), known.contains(&key), "is not a known field");
        }
    }

    /// Objects to what Kubernetes' own type would not take, unless something is wrong with it already.
    fn reads_as<T: DeserializeOwned>(&mut self, field: &Field) {
        let is_told = self.objections.iter().any(|known| known.field.starts_with(&field.path));
        let problem = strictly::<Option<T>>(field.value).err().filter(|_| !is_told);
        let problem =
            problem.filter(|problem| !NEWER.iter().any(|new| problem.field.ends_with(new)));
        self.objections.extend(problem.map(|problem| problem.under(&field.path)));
    }

    fn strategy(&mut self, strategy: &Field) {
        let (steps, rolling) = (["maxSurge", "maxUnavailable"], strategy.get("rollingUpdate"));
        self.only(strategy, &["type", "rollingUpdate"]);
        self.only(&rolling, &steps);
        for step in steps.map(|step| rolling.get(step)) {
            let is_valid = strategy.value["type"] == "Recreate" || Step::read(step.value).is_some();
            self.require(&step, is_valid, "must be a number from 1 up, or from 1% to 99%");
        }
    }

    /// A GameServer, or a Fleet's template of one.
    fn server(&mut self, server: &Field) {
        let address = server.get("metadata").get("annotations").get(DEV_ADDRESS);
        let is_ip = address.value.as_str().is_some_and(|text| text.parse::<IpAddr>().is_ok());
        self.require(&address, is_ip, "must be an IP address");
        self.annotations(&server.get("metadata"));

        let spec = server.get("spec");
        self.players(&spec);
        self.sdk_server(&spec.get("sdkServer"));
        self.only(&spec.get("eviction"), &["safe"]);
        self.one_of(&spec.get("eviction").get("safe"), &["Always", "OnUpgrade", "Never"]);
        self.tallies(&spec);

        let metadata = spec.get("template").get("metadata");
        let checked = Metadata::deserialize(metadata.value)
            .map_err(|error| Problem::new("", error))
            .and_then(|metadata| metadata.check());
        if let (Err(problem), false) = (checked, metadata.value.is_null()) {
            self.objections.push(problem.under(&metadata.path));
        }
        self.annotations(&metadata);
        self.containers(&spec);
        self.pod(&spec.get("template").get("spec"));
        self.reads_as::<PodTemplateSpec>(&spec.get("template"));
    }

    fn annotations(&mut self, metadata: &Field) {
        let annotations = metadata.get("annotations");
        let bytes = <Map>::deserialize(annotations.value).map_or(0, |all| all.bytes());
        let fits = bytes <= Meta::MAX_ANNOTATION_BYTES;
        self.require(&annotations, fits, "must not pass 256 KiB in all");
    }

    /// Agones takes these only behind a feature gate, so they are no mistake in themselves.
    fn players(&mut self, parent: &Field) {
        let players = parent.get("players");
        if !players.value.is_null() {
            self.notes.push(Problem::new(players.path, NO_PLAYER_TRACKING));
        }
    }

    fn sdk_server(&mut self, sdk: &Field) {
        self.only(sdk, &["logLevel", "grpcPort", "httpPort"]);
        self.one_of(&sdk.get("logLevel"), &["Error", "Info", "Debug", "Trace"]);
        for port in ["grpcPort", "httpPort"].map(|port| sdk.get(port)) {
            let is_port = port.value.as_u64().is_some_and(|port| port <= 65_535);
            self.require(&port, is_port, "must be a whole number up to 65535");
        }
    }

    fn tallies(&mut self, spec: &Field) {
        for kind in ["counters", "lists"].map(|kind| spec.get(kind)) {
            let are_few = kind.keys().count() <= MOST_TALLIES;
            self.require(&kind, are_few, format_args!("must be at most {MOST_TALLIES}"));
        }
        let lists = spec.get("lists");
        let mut server = Server::default();
        server.status.lists = Map::<List>::deserialize(lists.value).unwrap_or_default();
        if let Err(problem) = server.check_size() {
            self.objections.push(problem.under(&lists.path));
        }
    }

    fn containers(&mut self, spec: &Field) {
        let pod = spec.get("template").get("spec");
        let (main, init) = (pod.get("containers"), pod.get("initContainers"));
        self.resources(&pod.get("resources"));
        for container in main.items().chain(init.items()) {
            let name = container.get("name");
            let is_label = name
                .value
                .as_str()
                .is_some_and(|name| check_name(name, 63).is_ok() && !name.contains('.'));
            self.require(&name, is_label, "must be lower-case letters, digits and '-'");
            self.resources(&container.get("resources"));
        }
        for range in spec.get("ports").items().map(|port| port.get("range")) {
            self.require(&range, range.value.is_string(), "must be the name of a port range");
        }
        for named in spec.get("ports").items().map(|port| port.get("container")) {
            let ends_early = init.items().any(|container| {
                container.value["name"] == *named.value
                    && container.value["restartPolicy"] != "Always"
            });
            self.require(&named, !ends_early, "names an init container, which has no ports");
        }
    }

    /// Objects to each item whose `key` an earlier one has.
    fn distinct<'a>(&mut self, items: impl Iterator<Item = Field<'a>>, key: &str) {
        let mut seen = HashSet::new();
        for field in items.map(|item| item.get(key)) {
            self.require(&field, seen.insert(field.value.to_string()), "is that of an earlier one");
        }
    }

    /// What Agones lets in, and Kubernetes then refuses in each pod.
    fn pod(&mut self, pod: &Field) {
        let (main, init, volumes) =
            (pod.get("containers"), pod.get("initContainers"), pod.get("volumes"));
        self.distinct(main.items().chain(init.items()), "name");
        self.distinct(volumes.items(), "name");
        for container in main.items().chain(init.items()) {
            let mounts = container.get("volumeMounts");
            self.distinct(mounts.items(), "mountPath");
            for name in mounts.items().map(|mount| mount.get("name")) {
                let is_known = volumes.items().any(|volume| volume.value["name"] == *name.value);
                self.require(&name, is_known, "names no entry of the pod's volumes");
            }
            self.one_of(&container.get("imagePullPolicy"), &["Always", "IfNotPresent", "Never"]);
            for variable in container.get("env").items() {
                let has_one = variable.value["value"].as_str().is_none_or(str::is_empty);
                self.require(&variable.get("valueFrom"), has_one, "cannot be given with value");
            }
        }
    }

    /// Agones takes any text here, and fails at the first request.
    fn connection(&mut self, connection: &Field) {
        let ca = connection.get("serverCa");
        let bytes =
            BASE64_STANDARD.decode(ca.value.as_str().unwrap_or_default().replace(['\r', '\n'], ""));
        let is_pem = bytes.is_ok_and(|bytes| {
            bytes.is_empty() || Pem { name: String::new(), bytes }.certificates().is_ok()
        });
        self.require(
            &ca,
            is_pem,
            "must be a certificate in PEM, and that in base64, as `base64 -w0 ca.crt` prints it",
        );
        for endpoint in connection.get("allocationEndpoints").items() {
            let text = endpoint.value.as_str().unwrap_or_default().trim();
            let host = text
                .rsplit_once(':')
                .filter(|(_, port)| port.parse::<u16>().is_ok())
                .map_or(text, |(host, _)| host);
            let is_ip = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
            let is_host = is_ip(text)
                || is_ip(host)
                || check_name(host.to_lowercase().trim_end_matches('.'), 253).is_ok();
            let why = if text.contains(['$', '{']) {
                "is a variable that nothing has filled in"
            } else {
                "must be HOST or HOST:PORT"
            };
            self.require(&endpoint, is_host, why);
        }
    }

    fn resources(&mut self, resources: &Field) {
        let (requests, limits) = (resources.get("requests"), resources.get("limits"));
        for amounts in [&requests, &limits] {
            for amount in amounts.keys().map(|resource| amounts.get(resource)) {
                let is_valid = quantity::read(amount.value).is_some_and(|amount| amount >= 0);
                self.require(&amount, is_valid, "must be an amount such as 500m or 2Gi, 0 or more");
            }
        }
        for resource in requests.keys() {
            let (request, limit) = (requests.get(resource), limits.get(resource));
            let both = quantity::read(request.value).zip(quantity::read(limit.value));
            let fits = both.is_none_or(|(request, limit)| request <= limit);
            self.require(&request, fits, "must not be above its limit");
        }
    }

    fn chain(&mut self, chain: &Field) {
        let unnamed = chain.items().filter(|entry| entry.value["id"].is_null()).count();
        self.require(chain, unnamed < 2, "needs an id on each entry in a FleetAutoscaler");
        chain.items().for_each(|entry| self.policy(&entry));
    }

    /// Only a note, so that a file that was right does not fail the check from one day to the next.
    fn schedule(&mut self, schedule: &Field) {
        let between = schedule.get("between");
        let time = |field| Timestamp::deserialize(&between.value[field]).ok();
        if time("start").and(time("end")).is_none_or(|end| end < Timestamp::now()) {
            let why =
                "in a FleetAutoscaler, Agones needs a start, and an end that is in the future";
            self.notes.push(Problem::new(&between.path, why));
        }
        // Agones' webhook does not look inside, so only its CRD applies.
        if schedule.value["policy"]["type"] == "Webhook" {
            self.policy(&schedule.get("policy"));
        }
    }

    /// A FleetScaler takes some sizes that Agones refuses in a FleetAutoscaler.
    fn policy(&mut self, policy: &Field) {
        let (field, least) = match policy.value["type"].as_str() {
            Some("Buffer") => ("buffer", "minReplicas"),
            Some("Counter") => ("counter", "minCapacity"),
            Some("List") => ("list", "minCapacity"),
            Some("Schedule") => return self.schedule(&policy.get("schedule")),
            Some("Webhook") => {
                let service = policy.get("webhook").get("service");
                let has_namespace = service.value["namespace"].is_string();
                return self.require(
                    &service,
                    has_namespace,
                    "needs a namespace in a FleetAutoscaler",
                );
            }
            _ => return self.chain(&policy.get("chain")),
        };
        let sizes = policy.get(field);
        let (size, minimum) = (sizes.get("bufferSize"), sizes.get(least));
        let is_enough = minimum.value == 0 || minimum.value.as_i64() >= size.value.as_i64();
        let rule = "must be 0 or at least bufferSize in a FleetAutoscaler; a FleetScaler takes it as it is";
        self.require(&minimum, is_enough, rule);
        let (holds, rule) = match size.value.as_i64() {
            Some(count) => (count > 0, "must be at least 1".into()),
            None => {
                let has_minimum = sizes.value[least].as_i64().is_some_and(|minimum| minimum > 0);
                (has_minimum, format!("as a percentage needs a {least} of 1 or more"))
            }
        };
        self.require(&size, holds, rule + " in a FleetAutoscaler; a FleetScaler takes it as it is");
    }
}
