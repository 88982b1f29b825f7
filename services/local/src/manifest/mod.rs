//! Manifests as people write them, read into what `muster local` runs.

mod document;
mod files;
mod kinds;
mod pod;
pub(crate) mod port_variables;
mod server;

use std::{fmt, path::PathBuf};

use document::Document;
pub(crate) use files::reread;
pub use files::{Source, read};
use kinds::Resource;
pub(crate) use kinds::Workload;
use muster_model::{Fleet, Name, Problem, scaler::Scaler};
use muster_policy::Plan;
use muster_wire::allocation::AllocationRequest;
pub(crate) use pod::{Container, Restart, Variable};
pub(crate) use server::{Blueprint, Health, PortRule, Protocol};

/// All that some files hold. They are usable if there are no `errors`.
#[derive(Default)]
pub struct Manifests {
    pub(crate) workloads: Vec<Workload>,
    /// Each with its kind, since a FleetAutoscaler and a FleetScaler may share a name.
    pub(crate) scalers: Vec<(&'static str, Scaler)>,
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
        let mut scalers = Vec::new();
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
                    documents.into_iter().for_each(|document| all.add(document, &mut scalers))
                }
                Err(error) => all.errors.push(error),
            }
        }
        // A Fleet that could not be read would make its scaler look wrong too.
        if all.errors.is_empty() {
            scalers.iter().enumerate().for_each(|(n, document)| all.check_target(n, document));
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

    fn add<'a>(&mut self, document: Document<'a>, scalers: &mut Vec<Document<'a>>) {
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
                self.scalers.push((kind, *scaler));
                scalers.push(document);
            }
        }
        self.loaded.push(title);
    }

    /// Checks a scaler against the Fleet that it names.
    fn check_target(&mut self, position: usize, document: &Document) {
        let Some((_, scaler)) = self.scalers.get(position) else { return };
        let fleets = || self.workloads.iter().filter_map(|workload| workload.fleet.as_ref());
        let (wanted, about_name) =
            (scaler.fleet(), |message| document.remark(Problem::new("spec.fleetName", message)));
        let rivals = self.scalers.iter().take(position).map(|(_, earlier)| earlier);
        let mut rivals = rivals.filter(|other| !other.spec.dry_run && !scaler.spec.dry_run);
        if let Some(rival) = rivals.find(|other| other.fleet() == wanted) {
            let name = &rival.meta.name;
            self.notes
                .push(about_name(format!("{name} names this Fleet too; only one will scale it")));
        }
        if let Some(fleet) = fleets().find(|fleet| fleet.meta.full_name() == wanted) {
            let mismatches =
                Plan::new(&scaler.spec).into_iter().flat_map(|plan| plan.policy.mismatches(fleet));
            self.notes
                .extend(mismatches.map(|why| document.remark(Problem::new("spec.policy", why))));
            return;
        }
        let missing = format!("there is no Fleet {:?}", wanted.name);
        match fleets()
            .map(|fleet| fleet.meta.full_name())
            .min_by_key(|name| strsim::levenshtein(&name.name, &wanted.name))
        {
            None => self.notes.push(about_name(format!("{missing} in these files"))),
            Some(Name { namespace, name }) if name == wanted.name => {
                self.errors.push(about_name(format!(
                    "{missing} in namespace {}; it is in {namespace}",
                    wanted.namespace
                )));
            }
            Some(Name { name, .. }) => {
                self.errors.push(about_name(format!("{missing}; did you mean {name:?}?")))
            }
        }
    }
}

#[cfg(test)]
mod tests;
