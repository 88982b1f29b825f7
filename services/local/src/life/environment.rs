//! What a container's process is started with.

use std::{collections::BTreeMap, path::PathBuf};

use muster_manifest::{Container, Variable, Workload, port_variables};
use muster_model::Server;

use super::{Host, ports::Lease};
use crate::{Flags, sdk::SERVER_UID};

pub(super) struct Launch {
    pub server: muster_model::Uid,
    pub container: String,
    pub is_game: bool,
    /// What its output is shown under.
    pub label: String,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// On top of muster's own environment.
    pub variables: BTreeMap<String, String>,
    pub folder: Option<PathBuf>,
}

impl Launch {
    /// `None` for a container that has nothing to run.
    pub fn new(
        container: &Container,
        workload: &Workload,
        server: &Server,
        ports: &Lease,
        sdk_port: u16,
        host: &Host,
    ) -> Option<Self> {
        let flags = &host.flags;
        let mut variables = given(server, ports, sdk_port, flags);
        for variable in &container.env {
            let value = if variable.is_literal() {
                Some(expand(&variable.value, &variables))
            } else {
                field(variable, server)
            };
            variables.extend(value.map(|value| (variable.name.clone(), value)));
        }
        let is_game = container.name == workload.blueprint.pod.game.name;
        let replacement = flags.command_for(&workload.name.name).filter(|_| is_game);
        let chosen = replacement.unwrap_or(&container.command);
        let (words, folder) = match chosen {
            [] if is_game => {
                (vec![host.own_program.display().to_string(), "echo-game".into()], None)
            }
            [] => return None,
            _ => {
                let words =
                    chosen.iter().chain(&container.args).map(|word| expand(word, &variables));
                // The folder belongs with the container's own command, and may be inside its image.
                (words.collect(), container.working_dir.clone().filter(|_| replacement.is_none()))
            }
        };
        let label = if is_game {
            server.meta.name.to_string()
        } else {
            format!("{}/{}", server.meta.name, container.name)
        };
        Some(Self {
            server: server.meta.uid.clone(),
            container: container.name.to_string(),
            is_game,
            label,
            words,
            variables,
            folder,
        })
    }
}

/// The variables that every process of a server gets.
fn given(server: &Server, ports: &Lease, sdk_port: u16, flags: &Flags) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut set = |name: &str, value: &dyn ToString| {
        drop(variables.insert(name.to_owned(), value.to_string()))
    };
    set("AGONES_SDK_GRPC_PORT", &sdk_port);
    set("AGONES_SDK_HTTP_PORT", &sdk_port);
    set("MUSTER_SERVER", &server.meta.name);
    set(SERVER_UID, &server.meta.uid);
    set("MUSTER_BIND", &flags.bind);
    for (n, (rule, port)) in ports.given.iter().enumerate() {
        port_variables::names(n, rule).for_each(|name| set(&name, port));
    }
    variables
}

fn field(variable: &Variable, Server { meta, status, .. }: &Server) -> Option<String> {
    let value: &str = match variable.field_path()? {
        "metadata.name" => &meta.name,
        "metadata.namespace" => &meta.namespace,
        "metadata.uid" => meta.uid.as_str(),
        "spec.nodeName" => &status.node_name,
        _ => &status.address,
    };
    Some(value.to_owned())
}

/// Kubernetes' `$(NAME)`: one that is not defined stays as it is, and `$$` is a `$`.
fn expand(mut text: &str, variables: &BTreeMap<String, String>) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        let (value, rest) =
            match reference.and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
                Some((value, rest)) => (value.as_str(), rest),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
        expanded.extend([before, value]);
        text = rest;
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_once_as_in_kubernetes() {
        let variables = BTreeMap::from([("A".into(), "$(B)".into()), ("B".into(), "2".into())]);
        assert_eq!(expand("$(A):$(B) $$(B) $(C) $B $( $", &variables), "$(B):2 $(B) $(C) $B $( $");
    }
}
