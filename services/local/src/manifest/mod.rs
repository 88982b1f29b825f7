//! Manifests as people write them, read into what `muster local` runs.

mod document;
mod files;
mod kinds;
mod metadata;
mod pod;
pub(crate) mod port_variables;
mod references;
mod server;

use std::{fmt, path::PathBuf};

use document::Document;
pub(crate) use files::reread;
pub use files::{Source, read};
use kinds::Resource;
pub(crate) use kinds::Workload;
use muster_model::{Fleet, Node, Problem, rule::Rule, scaler::Scaler};
use muster_wire::allocation::AllocationRequest;
pub(crate) use pod::{Container, Restart, Variable};
use references::Referrer;
pub(crate) use server::{Blueprint, Health, PortRule, Protocol};

/// All that some files hold. They are usable if there are no `errors`.
#[derive(Default)]
pub struct Manifests {
    pub(crate) workloads: Vec<Workload>,
    /// Each with its kind, since a FleetAutoscaler and a FleetScaler may share a name.
    pub(crate) scalers: Vec<(&'static str, Scaler)>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) nodes: Vec<Node>,
    pub allocations: Vec<AllocationRequest>,
    /// Each object that was read, as its kind and name.
    pub loaded: Vec<String>,
    pub notes: Vec<Remark>,
    pub errors: Vec<Remark>,
}

/// Something to say about a place in a file.
#[derive(Debug, PartialEq)]
pub struct Remark {
    file: PathBuf,
    line: Option<u64>,
    problem: Problem,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.problem)
    }
}

impl Manifests {
    pub fn parse(sources: &[Source]) -> Self {
        let mut all = Self::default();
        let mut referrers = Vec::new();
        for source in sources {
            // It has no `kind` to be skipped by.
            if source.path.file_stem().is_some_and(|stem| stem == "kustomization") {
                let problem = Problem::new(
                    "",
                    "skipping it; for its effect, save the output of `kubectl kustomize`",
                );
                all.notes.push(Remark { file: source.path.clone(), line: None, problem });
                continue;
            }
            match document::split(source) {
                Ok(documents) => {
                    documents.into_iter().for_each(|document| all.add(document, &mut referrers))
                }
                Err(error) => all.errors.push(error),
            }
        }
        // A Fleet that could not be read would make its scaler look wrong too.
        if all.errors.is_empty() {
            referrers
                .iter()
                .for_each(|(referrer, document)| all.check_reference(*referrer, document));
        }
        all
    }

    /// Each with its kind.
    pub fn scalers(&self) -> &[(&'static str, Scaler)] {
        &self.scalers
    }

    pub fn fleets(&self) -> impl Iterator<Item = &Fleet> {
        self.workloads.iter().filter_map(|workload| workload.fleet.as_ref())
    }

    fn add<'a>(&mut self, document: Document<'a>, referrers: &mut Vec<(Referrer, Document<'a>)>) {
        let (title, resource) = match kinds::read(&document.value) {
            Ok(read) => read,
            Err(problem) => return self.errors.push(document.remark(problem)),
        };
        let named = document.value["metadata"]["name"].is_string();
        if named && self.loaded.contains(&title) {
            return self.errors.push(
                document.remark(Problem::new("metadata.name", format!("{title} is defined twice"))),
            );
        }
        match resource {
            Resource::Other => {
                return self
                    .notes
                    .push(document.remark(Problem::new("", format!("skipping {title}"))));
            }
            Resource::Workload(mut workload) => {
                // Two servers with one generateName are two servers.
                let twins = self.loaded.iter().filter(|other| **other == title).count();
                workload.key = format!("{title} {twins}").into();
                let spec = if workload.fleet.is_some() { "spec.template.spec" } else { "spec" };
                for mistake in port_variables::mistakes(&workload.blueprint) {
                    self.notes.push(document.remark(Problem::new(spec, mistake)));
                }
                self.workloads.push(*workload);
            }
            Resource::Allocation(request) => self.allocations.push(*request),
            Resource::Scaler(kind, scaler) => {
                referrers.push((Referrer::Scaler(self.scalers.len()), document));
                self.scalers.push((kind, *scaler));
            }
            Resource::Rule(rule) => {
                referrers.push((Referrer::Rule(self.rules.len()), document));
                self.rules.push(*rule);
            }
            Resource::Node(node) => self.nodes.push(*node),
            Resource::ClientList => {}
        }
        self.loaded.push(title);
    }
}

#[cfg(test)]
mod tests;
