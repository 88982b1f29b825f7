//! The objects in a file, and the line that each of their fields is on.

use std::{fmt, path::PathBuf};

use muster_model::Problem;
use muster_serve::yaml;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::Source;

pub(crate) struct Document<'a> {
    /// Without its empty fields, which Kubernetes drops too.
    pub value: Value,
    source: &'a Source,
    outline: Option<Spanned<Outline>>,
}

/// Something to say about a place in a file.
#[derive(Debug, PartialEq)]
pub struct Remark {
    pub(crate) file: PathBuf,
    pub(crate) line: Option<u64>,
    pub(crate) problem: Problem,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.problem)
    }
}

/// The shape of a value, with the place of each key and item.
#[derive(Clone)]
enum Outline {
    Scalar,
    Items(Vec<Spanned<Outline>>),
    Fields(Vec<(Spanned<String>, Spanned<Outline>)>),
}

pub(crate) fn split(source: &Source) -> Result<Vec<Document<'_>>, Remark> {
    let remark = |line, message: &dyn fmt::Display| Remark {
        file: source.path.clone(),
        line,
        problem: Problem::new("", message),
    };
    let text = source.text.as_ref().map_err(|why| remark(None, why))?;
    let values: Vec<Value> = yaml::documents(text)
        .map_err(|error| remark(error.location().map(|at| at.line()), &yaml::explain(&error)))?;
    let mut outlines = yaml::documents(text).unwrap_or_default().into_iter();
    let mut documents = Vec::new();
    for mut value in values {
        // A list of clients is no Kubernetes object, and a blank field in it is a mistake.
        if value.get("clients").is_none() {
            prune(&mut value);
        }
        Document { value, source, outline: outlines.next() }.unpack(&mut documents);
    }
    if documents.is_empty() { Err(remark(None, &"holds no manifest")) } else { Ok(documents) }
}

fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // Agones puts its default in place of these when they are empty.
            let is_defaulted = |name: &str| ["portPolicy", "protocol", "logLevel"].contains(&name);
            fields.retain(|name, value| !(value.is_null() || (value == "" && is_defaulted(name))));
            // Without its blank label, a selector would take any server.
            let prunable = fields.iter_mut().filter(|(name, _)| *name != "matchLabels");
            prunable.for_each(|(_, value)| prune(value));
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        // kubectl sends 2.0 and 1e3 as whole numbers.
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 1e15);
            *number = whole.map_or(number.clone(), |whole| (whole as i64).into());
        }
        _ => {}
    }
}

impl<'a> Document<'a> {
    /// A `kind: List`, as `kubectl get` prints, stands for its items.
    fn unpack(mut self, documents: &mut Vec<Self>) {
        let is_list = self.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let (field, items) = if is_list {
            ("items", self.value.get_mut("items"))
        } else {
            ("", Some(&mut self.value))
        };
        let Some(Value::Array(items)) = items else { return documents.push(self) };
        for (n, value) in items.drain(..).enumerate() {
            let outline = self
                .outline
                .as_ref()
                .map(|outline| find(outline, &format!("{field}[{n}]")).0.clone());
            documents.push(Self { value, source: self.source, outline });
        }
    }

    pub fn remark(&self, mut problem: Problem) -> Remark {
        let unquoted = ["integer", "floating point", "boolean"]
            .iter()
            .any(|kind| problem.message.starts_with(&format!("invalid type: {kind}")));
        if unquoted && problem.message.ends_with("string") {
            problem.message += "; put it in quotes";
        }
        let line = self.outline.as_ref().map(|outline| find(outline, &problem.field).1);
        Remark { file: self.source.path.clone(), line, problem }
    }
}

/// Follows a path such as `spec.ports[0].name` as far as it exists. Returns that part and its line.
fn find<'a>(root: &'a Spanned<Outline>, mut path: &str) -> (&'a Spanned<Outline>, u64) {
    let (mut here, mut line) = (root, root.referenced.line());
    loop {
        path = path.trim_start_matches(['.', '[', ']', '"']);
        let step = match &here.value {
            Outline::Scalar => None,
            Outline::Items(items) => path.split_once(']').and_then(|(position, rest)| {
                let item = items.get(position.parse::<usize>().ok()?)?;
                Some((item, item.referenced.line(), rest))
            }),
            // A key may have dots in it, so the longest that fits is the one meant.
            Outline::Fields(fields) => {
                let fitting = fields.iter().filter_map(|(key, value)| {
                    let rest = path
                        .strip_prefix(&key.value)
                        .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[', '"']))?;
                    Some((value, key.referenced.line(), rest))
                });
                fitting.min_by_key(|(.., rest)| rest.len())
            }
        };
        let Some(step) = step else { return (here, line) };
        (here, line, path) = step;
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Scalar)
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?)),+) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(Self::Scalar) })+
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    scalars!(visit_unit(), visit_none(), visit_bool(bool), visit_str(&str));
    scalars!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Self::Items)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Self::Fields)
    }
}
